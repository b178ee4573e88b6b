// The placement verb: of a graph file on a cluster that need not exist, or of a master's run.
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "inspect.h"
#include "lower/compile.h"
#include "lower/describe.h"
#include "table.h"

static dtf_action usual_action(const dtf_job *job) {
    if (job->train.present)
        return DTF_ACTION_TRAIN;
    return job->eval.present && job->fetch.count == 0 ? DTF_ACTION_EVAL : DTF_ACTION_FETCH;
}

static dtf_status place_file(const inspect_options *options, json_t **document) {
    dtf_job *job;
    DTF_TRY(read_job(options, &job));
    DTF_CLEANUP(dtf_topology_free) dtf_topology topology = {0};
    dtf_gpu_sharing alone = {.visible = (int)DTF_MAX(options->gpus, 0), .sharers = 1};
    int gpus = dtf_job_gpu_count(&job->config, alone);
    for (int i = 0; i < options->ps; i++)
        dtf_topology_add_task(&topology, "ps", i, NULL, (int)job->config.cpu_count, gpus);
    for (int i = 0; i < DTF_MAX(options->workers, 1); i++)
        dtf_topology_add_task(&topology, "worker", i, NULL, (int)job->config.cpu_count, gpus);
    dtf_compile_request request = {.action = usual_action(job), .offline = true};
    dtf_program *program;
    dtf_status status = dtf_compile_without_data(job->document, &topology, &request, &program);
    dtf_job_free(job);
    DTF_TRY_IN(status, "%s", options->operand);
    if (options->json) {
        (void)signal(SIGPIPE, SIG_DFL);
        dtf_program_write_description(program, stdout, OUTPUT_JSON_FLAGS);
    } else {
        *document = dtf_program_describe(program, options->dot || options->all ? DTF_DESCRIBE_ALL : DTF_DESCRIBE_COSTS);
    }
    dtf_program_free(program);
    return DTF_OK;
}

static bool is_same_text(const json_t *a, const json_t *b, const char *key) {
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static void add_size(json_t *part, json_t *task, const char *run) {
    json_t *held;
    EACH_AT (held, task, "tables")
        if (is_same_text(part, held, "name") && is_same_text(part, held, "part") &&
            is_same_text(part, held, "container") &&
            (*dtf_json_string_at(held, "container") || strcmp(dtf_json_string_at(held, "run"), run) == 0))
            json_object_update_new(part, json_pack("{s:I, s:I}", "rows", (json_int_t)dtf_json_int_at(held, "rows"),
                                                   "bytes", (json_int_t)dtf_json_int_at(held, "bytes")));
}

// Only the tasks know how far a run's tables have grown, and only while they have them.
static dtf_status add_table_sizes(const inspect_options *options, json_t *placement) {
    json_auto_t *cluster = NULL;
    if (json_array_size(json_object_get(placement, "tables")))
        DTF_TRY(ask_master(options, "/v1/cluster", &cluster));
    json_t *part;
    EACH_AT (part, placement, "tables") {
        json_t *task;
        EACH_AT (task, cluster, "tasks")
            if (json_equal(json_object_get(task, "name"), json_object_get(part, "task")))
                add_size(part, task, dtf_json_string_at(placement, "run"));
    }
    return DTF_OK;
}

static dtf_status gather_placement(const inspect_options *options, json_t **document) {
    bool file_flags =
        options->ps != NOT_GIVEN || options->workers != NOT_GIVEN || options->gpus != NOT_GIVEN || options->sets.count;
    if (options->master && file_flags)
        return dtf_invalid("--master shows a run as it was placed: leave out --ps, --workers, --gpus and --set");
    if (file_flags && !options->operand)
        return dtf_invalid("--ps, --workers, --gpus and --set need a graph file");

    // A run's id has neither a dot nor a slash.
    const char *usual_master = getenv("DTF_MASTER");
    bool live = !options->operand || options->master ||
                (usual_master && *usual_master && !file_flags && !strpbrk(options->operand, "./"));
    if (!live)
        return place_file(options, document);
    DTF_TRY(options->operand ? ask_about_run(options, options->operand, "placement", document)
                             : ask_master(options, "/v1/placement", document));
    return add_table_sizes(options, *document);
}

bool is_users_node(const json_t *node) {
    const char *kind = dtf_json_string_at(node, "kind");
    return strcmp(kind, "user") == 0 || strcmp(kind, "variable") == 0;
}

static void print_nodes(json_t *placement, bool all) {
    table nodes = table_new("NODE|OP|DEVICE|WHY");
    int64_t hidden = all ? 0 : dtf_json_int_at(placement, "added_nodes");
    json_t *node;
    EACH_AT (node, placement, "nodes") {
        if (!all && !is_users_node(node))
            continue;
        table_member(&nodes, node, "name");
        table_member(&nodes, node, "op");
        table_member(&nodes, node, "device");
        table_member(&nodes, node, "why");
    }
    table_finish(&nodes, NULL);
    if (hidden)
        print_line("and %" PRId64 " that dtf adds, for replicas, gradients and updates (--all)", hidden);
}

static void print_collectives(json_t *placement) {
    table collectives = table_new("COLLECTIVE|OF|>BYTES|TO|WHY");
    json_t *collective;
    EACH_AT (collective, placement, "collectives") {
        table_member(&collectives, collective, "kind");
        table_member(&collectives, collective, "tensor");
        table_bytes(&collectives, collective, "bytes");
        table_member(&collectives, collective, "to");
        table_member(&collectives, collective, "why");
    }
    table_finish(&collectives, "there are no slices to join");
    int64_t passes = dtf_json_int_at(placement, "passes");
    if (passes > 1)
        print_line("a worker goes through its slices %" PRId64 " times a step, and %s", passes,
                   dtf_json_bool_at(placement, "keeps_slices") ? "keeps their values in between"
                                                               : "computes again what it needs of an earlier pass");
}

static void print_edges(json_t *placement) {
    table edges = table_new("SEND FROM|RECV ON|>BYTES|TENSOR");
    json_t *edge;
    EACH_AT (edge, placement, "edges") {
        table_member(&edges, edge, "from");
        table_member(&edges, edge, "to");
        table_bytes(&edges, edge, "bytes");
        table_cell(&edges, "%s%s", dtf_json_string_at(edge, "what"), dtf_json_bool_at(edge, "once") ? ", once" : "");
    }
    table_finish(&edges, "nothing crosses between devices");
}

static void print_tasks(json_t *placement) {
    table tasks = table_new("TASK|>VARIABLES|>SLOTS|>MEMORY|>SENT A STEP|>RECEIVED A STEP");
    json_t *task;
    EACH_AT (task, placement, "tasks") {
        table_member(&tasks, task, "name");
        table_bytes(&tasks, task, "variable_bytes");
        table_bytes(&tasks, task, "slot_bytes");
        table_bytes(&tasks, task, "memory_bytes");
        table_bytes(&tasks, task, "bytes_per_step");
        table_bytes(&tasks, task, "bytes_received_per_step");
    }
    table_finish(&tasks, NULL);
}

static void print_tables(json_t *placement) {
    table parts = table_new("TABLE|>PART|TASK|>BYTES A ROW|>ROWS|>BYTES");
    json_t *part;
    EACH_AT (part, placement, "tables") {
        table_member(&parts, part, "name");
        table_member(&parts, part, "part");
        table_member(&parts, part, "task");
        table_member(&parts, part, "row_bytes");
        table_member(&parts, part, "rows");
        table_bytes(&parts, part, "bytes");
    }
    table_finish_after_gap(&parts);
}

static void print_placement(const inspect_options *options, json_t *placement) {
    if (options->dot) {
        print_dot(placement, options->all);
        return;
    }
    int64_t replicas = dtf_json_int_at(placement, "replicas"), slices = dtf_json_int_at(placement, "slices");
    const char *mode = dtf_json_string_at(placement, "mode");
    DTF_AUTO_FREE char *each = dtf_format(" of %" PRId64 " slices", slices);
    print_line("%s, %s, %" PRId64 " replica%s%s", dtf_json_string_at(placement, "action"), mode, replicas,
               replicas == 1 ? "" : "s", strcmp(mode, "async") == 0 && slices > 1 ? each : "");
    json_t *warning;
    EACH_AT (warning, placement, "warnings")
        if (json_is_string(warning))
            print_line("warning: %s", json_string_value(warning));
    putchar('\n');
    print_nodes(placement, options->all);
    putchar('\n');
    print_collectives(placement);
    putchar('\n');
    print_edges(placement);
    int64_t left_out = dtf_json_int_at(placement, "workers_left_out");
    if (left_out)
        print_line("and the like for %" PRId64 " more workers", left_out);
    putchar('\n');
    print_tasks(placement);
    print_tables(placement);
}

const inspect_verb placement_verb = {
    "placement",
    .operand = "GRAPH|[RUN]",
    .operand_optional = true,
    .takes = TAKES_MASTER | TAKES_SET | TAKES_PLACEMENT,
    .gather = gather_placement,
    .print = print_placement,
    .summary = "each node's device, and what crosses between tasks",
    .example = "dtf-inspect placement graph.json --ps 2 --workers 4 --dot | dot -Tsvg >g.svg"};
