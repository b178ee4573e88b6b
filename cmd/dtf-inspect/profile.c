// The verb profile: where the time of a run's steps goes, from a live sample or a trace file.
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/overwrite.h"
#include "inspect.h"
#include "table.h"
#include "trace/trace.h"

enum { ROWS_SHOWN = 8, LINE_COLUMNS = 79 };

static const double DEFAULT_SECONDS = 2, COLLECTING_SECONDS = 40;

static dtf_status sample_run(const inspect_options *options, json_t **profile) {
    double seconds = options->seconds < 0 ? DEFAULT_SECONDS : options->seconds;
    inspect_options patient = *options;
    patient.timeout += seconds + COLLECTING_SECONDS;
    json_auto_t *runs = NULL, *sample = NULL;
    DTF_TRY(ask_master(options, "/v1/cluster/runs", &runs)); // a master that is not there fails within --timeout
    const char *id = options->operand;
    json_t *run, *piece;
    EACH_AT (run, runs, "runs")
        if (!options->operand && strcmp(dtf_json_string_at(run, "state"), "running") == 0)
            id = dtf_json_string_at(run, "run");
    if (!id)
        return dtf_invalid("the cluster has no run in progress; for one that has ended, give the file of its --trace");
    DTF_AUTO_FREE char *subject = dtf_format("sample?seconds=%.3f", seconds);
    DTF_TRY(ask_about_run(&patient, id, subject, &sample));

    DTF_CLEANUP(dtf_trace_free_at) dtf_trace *trace = dtf_trace_new();
    EACH_AT (piece, sample, "pieces")
        DTF_TRY(dtf_trace_add(trace, piece));
    *profile = dtf_trace_profile(trace);
    json_object_set(*profile, "run", json_object_get(sample, "run"));
    json_object_set(*profile, "silent", json_object_get(sample, "silent"));
    return options->trace ? dtf_context(dtf_trace_write(trace, *profile, options->trace), "--trace") : DTF_OK;
}

// The sampled run's files are not known here, so nothing is replaced that could be one of them.
static dtf_status check_trace_file(const inspect_options *options) {
    DTF_TRY(dtf_output_check((dtf_output_file){"--trace", options->trace}, &options->access));
    struct stat facts;
    if (stat(options->trace, &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_size == 0)
        return DTF_OK;
    json_auto_t *earlier = NULL;
    dtf_status status = dtf_trace_read_profile(options->trace, &earlier);
    if (!status)
        return DTF_OK;
    dtf_status_free(status);
    return dtf_invalid(
        "--trace %s would replace a file that is no trace, and that the run may read; give it another name",
        options->trace);
}

static dtf_status gather_profile(const inspect_options *options, json_t **profile) {
    const char *master = getenv("DTF_MASTER");
    bool from_file = options->operand && !options->master && (!master || !*master || strpbrk(options->operand, "./"));
    if (from_file && (options->trace || options->seconds >= 0))
        return dtf_invalid("--seconds and --trace are for sampling a live run, and \"%s\" is taken for a file",
                           options->operand);
    if (options->seconds == 0 || (options->trace && !*options->trace))
        return dtf_invalid(options->seconds == 0 ? "--seconds: found 0, expected a time above it"
                                                 : "--trace needs a path, and found an empty one");
    if (options->trace)
        DTF_TRY(check_trace_file(options));
    DTF_TRY(from_file ? dtf_trace_read_profile(options->operand, profile) : sample_run(options, profile));
    json_t *verdict = dtf_profile_verdict(*profile);
    if (!verdict && from_file)
        return dtf_invalid("%s holds no step that all the tasks recorded", options->operand);
    if (!verdict)
        return dtf_fail(DTF_FAILED, "the run finished no step during the sample; try more --seconds");
    json_object_set_new(*profile, "verdict", verdict);
    return DTF_OK;
}

static double real_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

static void add_time(table *rows, double seconds) {
    table_cell(rows, "%s", dtf_step_time_text(seconds).chars);
}

static void add_bytes(table *rows, const json_t *object, const char *key) {
    double bytes = real_at(object, key);
    table_cell(rows, "%s", bytes >= 0 && bytes < 1e18 ? dtf_bytes_text((int64_t)(bytes + 0.5)).chars : "");
}

static void print_tasks(json_t *profile) {
    table rows = table_new("TASK|>STEPS|>COMPUTE|>INPUT|>COPYING|>WAITING|>NO CORE|>PAUSED|>SENT/STEP");
    json_t *task;
    EACH_AT (task, profile, "tasks") {
        const json_t *time = json_object_get(task, "time");
        const double shares[] = {
            real_at(time, "compute") + real_at(time, "runtime"), real_at(time, "input"),   real_at(time, "copying"),
            real_at(time, "waiting") + real_at(time, "network"), real_at(time, "no_core"), real_at(time, "paused")};
        table_member(&rows, task, "name");
        table_cell(&rows, "%.0f", real_at(task, "steps"));
        for (size_t i = 0; i < DTF_COUNT(shares); i++)
            table_cell(&rows, "%.0f%%", 100 * shares[i]);
        add_bytes(&rows, task, "bytes_sent_per_step");
    }
    table_finish(&rows, NULL);
}

static void print_nodes(json_t *profile) {
    table rows = table_new("NODE|OP|TASK|>TIME/STEP");
    json_t *node;
    EACH_AT (node, profile, "nodes") {
        if (node_index >= ROWS_SHOWN)
            break;
        table_member(&rows, node, "name");
        table_member(&rows, node, "op");
        table_member(&rows, node, "task");
        add_time(&rows, real_at(node, "seconds_per_step"));
    }
    table_finish(&rows, "no kernels");
}

static void print_edges(json_t *profile) {
    table rows = table_new("TRANSFER|FROM|TO|>BYTES/STEP|>TIME/STEP");
    json_t *edge;
    EACH_AT (edge, profile, "edges") {
        if (edge_index >= ROWS_SHOWN)
            break;
        table_member(&rows, edge, "what");
        table_member(&rows, edge, "from");
        table_member(&rows, edge, "to");
        add_bytes(&rows, edge, "bytes_per_step");
        add_time(&rows, real_at(edge, "seconds_per_step"));
    }
    table_finish(&rows, "no transfers");
}

static void print_wrapped(const char *label, const char *text) {
    enum { INDENT = 9, WIDTH = LINE_COLUMNS - INDENT };
    for (; *text; label = "") {
        const char *space = strlen(text) > WIDTH ? memrchr(text, ' ', WIDTH + 1) : NULL;
        size_t length = space ? (size_t)(space - text) : strlen(text);
        print_line("%-*s%.*s", INDENT, label, (int)length, text);
        text += length + (space != NULL);
    }
}

static void print_profile(const inspect_options *options, json_t *profile) {
    (void)options;
    double steps = real_at(profile, "steps"), seconds = real_at(profile, "seconds");
    if (steps > 0) {
        print_line("run %s, %s steps %" PRId64 " to %" PRId64 ": %.0f measured, at %s each",
                   dtf_json_string_at(profile, "run"), dtf_json_string_at(profile, "routine"),
                   dtf_json_int_at(profile, "first_step"), dtf_json_int_at(profile, "last_step"), steps,
                   dtf_step_time_text(seconds / steps).chars);
        print_line("%s", "");
        print_tasks(profile);
        print_line("%s", "");
        print_nodes(profile);
        print_line("%s", "");
        print_edges(profile);
        print_line("%s", "");
    }
    json_t *verdict = json_object_get(profile, "verdict"), *note;
    EACH_AT (note, verdict, "notes")
        print_wrapped("Note:", json_string_value(note));
    const char *cause = dtf_json_string_at(verdict, "cause"), *task = dtf_json_string_at(verdict, "task");
    print_line("Verdict: %s%s%s", strcmp(cause, "ps") == 0 ? "hot ps" : cause, *task ? ", at " : "", task);
    print_wrapped("Why:", dtf_json_string_at(verdict, "finding"));
    print_wrapped("Try:", dtf_json_string_at(verdict, "advice"));
}

const inspect_verb profile_verb = {
    "profile",
    .operand = "TRACE|[RUN]",
    .operand_optional = true,
    .takes = TAKES_MASTER | TAKES_SAMPLE,
    .gather = gather_profile,
    .print = print_profile,
    .summary = "where a run's time goes, and what to try",
    .example = "dtf-inspect profile --master 127.0.0.1:2220\n"
               "dtf-run graph.json --trace trace.json && dtf-inspect profile trace.json",
};
