#include "tracing.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/number.h"
#include "console.h"

enum { DEFAULT_STEPS = 100 };

// `*first` is 0 for the run's own first step.
static dtf_status parse_steps(const char *text, int *first, int *count) {
    DTF_AUTO_FREE char *head = dtf_strdup(text);
    char *dash = strchr(head, '-');
    int last = 0;
    if (dash)
        *dash = '\0';
    if (!dash && dtf_parse_digits(head, INT_MAX, count) && *count > 0)
        return DTF_OK;
    if (!dash || !dtf_parse_digits(head, INT_MAX, first) || !dtf_parse_digits(dash + 1, INT_MAX, &last) || *first < 1 ||
        last < *first)
        return dtf_invalid("--trace-steps: found \"%s\", expected a number of steps, or a range like 500-520", text);
    *count = last - *first + 1;
    return DTF_OK;
}

dtf_status tracing_begin(run_tracing *tracing, const run_options *options, json_t *submission) {
    bool evaluator = !options->eval && strcmp(dtf_json_string_at(submission, "action"), "eval") == 0;
    if (!options->trace || evaluator) // the file is the chief's
        return DTF_OK;
    int first = 0, count = DEFAULT_STEPS;
    if (options->trace_steps)
        DTF_TRY(parse_steps(options->trace_steps, &first, &count));
    struct stat facts; // opening a pipe twice would end it for its reader
    if (stat(options->trace, &facts) != 0 || !S_ISFIFO(facts.st_mode)) {
        dtf_new_file *trial = NULL;
        dtf_status status = dtf_new_file_open(options->trace, &trial);
        if (status) {
            status->code = DTF_INVALID;
            return dtf_context(status, "--trace");
        }
        dtf_new_file_abandon(trial);
    }
    json_object_set_new(submission, "trace_first", json_integer(first));
    json_object_set_new(submission, "trace_steps", json_integer(count));
    *tracing = (run_tracing){.path = options->trace, .submission = submission, .trace = dtf_trace_new()};
    return DTF_OK;
}

static dtf_status write_trace(run_tracing *tracing) {
    DTF_CLEANUP(dtf_trace_free_at) dtf_trace *trace = tracing->trace;
    tracing->trace = NULL;
    json_object_del(tracing->submission, "trace_steps"); // nor is a later master to record
    json_auto_t *profile = dtf_trace_profile(trace);
    json_object_set(profile, "run", json_object_get(tracing->submission, "run"));
    DTF_TRY(dtf_trace_write(trace, profile, tracing->path));
    if (!dtf_json_int_at(profile, "last_step"))
        console_note("wrote an empty trace to %s: the run made none of the steps to be traced", tracing->path);
    else
        console_note("wrote a trace of steps %" PRId64 " to %" PRId64 " to %s%s",
                     dtf_json_int_at(profile, "first_step"), dtf_json_int_at(profile, "last_step"), tracing->path,
                     dtf_json_bool_at(profile, "full") ? "; a trace has no room for more" : "");
    return DTF_OK;
}

void tracing_take_event(run_tracing *tracing, const json_t *event) {
    if (!tracing->trace || strcmp(dtf_json_string_at(event, "event"), "_trace") != 0)
        return;
    // So that a master that takes over records the same steps.
    json_object_set_new(tracing->submission, "trace_first", json_integer(dtf_json_int_at(event, "first")));
    tracing->status = dtf_status_first(tracing->status, dtf_trace_add(tracing->trace, json_object_get(event, "piece")));
    if (dtf_json_bool_at(event, "complete"))
        tracing->status = dtf_status_first(tracing->status, write_trace(tracing));
}

dtf_status tracing_end(run_tracing *tracing, bool started) {
    dtf_status status = tracing->status;
    if (tracing->trace && started)
        status = dtf_status_first(status, write_trace(tracing));
    dtf_trace_free(tracing->trace);
    *tracing = (run_tracing){0};
    if (status)
        status->code = DTF_FAILED;
    return dtf_context(status, "--trace");
}
