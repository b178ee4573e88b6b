// The verbs that ask a master: cluster, runs and variables.
#include <inttypes.h>
#include <string.h>

#include "cluster/address.h"
#include "inspect.h"
#include "net/http_client.h"
#include "table.h"

dtf_status ask_master(const inspect_options *options, const char *path, json_t **document) {
    const char *master = options->master ? options->master : getenv("DTF_MASTER");
    if (!master || !*master)
        return dtf_invalid("no cluster was named: give --master ADDRESS, or set DTF_MASTER");
    dtf_address address;
    DTF_TRY_IN(dtf_address_parse(master, &address), "%s", options->master ? "--master" : "DTF_MASTER");
    dtf_address_phrase canonical = dtf_address_text(&address);
    dtf_credentials credentials;
    DTF_TRY(dtf_credentials_load(&options->access, &credentials));
    dtf_http_client *client = dtf_http_client_new(&credentials);
    dtf_http_request request = {.address = canonical.chars, .method = "GET", .path = path, .timeout = options->timeout};
    dtf_status status = dtf_http_call(client, &request, document, NULL);
    dtf_http_client_free(client);
    dtf_credentials_free(&credentials);
    if (!status && !json_is_object(*document))
        return dtf_invalid("%s does not answer as a dtf master does", canonical.chars);
    return status;
}

static dtf_status gather_cluster(const inspect_options *options, json_t **document) {
    return ask_master(options, "/v1/cluster", document);
}

static bool is_up(const json_t *task) {
    return strcmp(dtf_json_string_at(task, "state"), "up") == 0;
}

static void print_tables(json_t *cluster) {
    table parts = table_new("TABLE|>PART|>ROWS|>WAITING KEYS|>BYTES|TASK|CONTAINER|RUN");
    json_t *task;
    EACH_AT (task, cluster, "tasks") {
        json_t *part;
        EACH_AT (part, task, "tables") {
            table_member(&parts, part, "name");
            table_member(&parts, part, "part");
            table_member(&parts, part, "rows");
            table_member(&parts, part, "waiting");
            table_bytes(&parts, part, "bytes");
            table_member(&parts, task, "name");
            table_member(&parts, part, "container");
            table_member(&parts, part, "run");
        }
    }
    table_finish_after_gap(&parts);
}

static void print_cluster(const inspect_options *options, json_t *cluster) {
    (void)options;
    table tasks = table_new("TASK|ADDRESS|STATE|>PID|>DEVICES|>THREADS|>FREE MEMORY|VERSION|RUNS");
    json_t *task;
    EACH_AT (task, cluster, "tasks") {
        table_member(&tasks, task, "name");
        table_member(&tasks, task, "address");
        table_cell(&tasks, "%s%s", dtf_json_string_at(task, "state"),
                   dtf_json_bool_at(task, "leaving") ? ", leaving" : "");
        table_style(&tasks, !is_up(task) ? DTF_RED : dtf_json_bool_at(task, "leaving") ? DTF_YELLOW : DTF_GREEN);
        table_member(&tasks, task, "pid");
        table_cell(&tasks, "%zu", json_array_size(json_object_get(task, "devices")));
        table_member(&tasks, task, "threads");
        table_bytes(&tasks, json_object_get(task, "memory"), "available");
        table_member(&tasks, task, "version");
        table_member(&tasks, task, "runs");
    }
    table_finish(&tasks, "no tasks");
    print_tables(cluster);
    EACH_AT (task, cluster, "tasks")
        if (!is_up(task))
            print_line("%s: %s", dtf_json_string_at(task, "name"), dtf_json_string_at(task, "error"));
}

static dtf_status judge_cluster(json_t *cluster) {
    size_t down = 0, count = json_array_size(json_object_get(cluster, "tasks"));
    json_t *task;
    EACH_AT (task, cluster, "tasks")
        down += !is_up(task);
    return down ? dtf_fail(DTF_FAILED, "%zu of %zu tasks %s down", down, count, down == 1 ? "is" : "are") : DTF_OK;
}

const inspect_verb cluster_verb = {"cluster",
                                   .takes = TAKES_MASTER | TAKES_WATCH,
                                   .gather = gather_cluster,
                                   .print = print_cluster,
                                   .judge = judge_cluster,
                                   .summary = "the tasks, up or down",
                                   .example = "dtf-inspect cluster --master 127.0.0.1:2220 --watch"};

static dtf_status gather_runs(const inspect_options *options, json_t **document) {
    return ask_master(options, "/v1/cluster/runs", document);
}

dtf_status ask_about_run(const inspect_options *options, const char *id, const char *subject, json_t **document) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(id);
    DTF_AUTO_FREE char *path = dtf_format("/v1/runs/%s/%s", escaped, subject);
    dtf_status status = ask_master(options, path, document);
    json_auto_t *all = NULL;
    if (status && status->code == DTF_NOT_FOUND)
        dtf_status_free(gather_runs(options, &all));
    json_t *run;
    EACH_AT (run, all, "runs") {
        if (strcmp(dtf_json_string_at(run, "run"), id) != 0)
            continue;
        dtf_status_free(status);
        inspect_options elsewhere = *options;
        elsewhere.master = dtf_json_string_at(run, "master");
        return ask_master(&elsewhere, path, document);
    }
    return status;
}

static void print_runs(const inspect_options *options, json_t *document) {
    (void)options;
    table runs = table_new("RUN|ACTION|MODE|STATE|>STEP|>OF|GRAPH|CHECKPOINTS|MASTER");
    json_t *run;
    EACH_AT (run, document, "runs") {
        table_member(&runs, run, "run");
        table_member(&runs, run, "action");
        table_member(&runs, run, "mode");
        table_cell(&runs, "%s%s", dtf_json_string_at(run, "state"),
                   dtf_json_bool_at(run, "detached") ? ", detached" : "");
        table_member(&runs, run, "step");
        table_member(&runs, run, "steps");
        table_member(&runs, run, "graph_name");
        table_member(&runs, run, "checkpoint_dir");
        table_member(&runs, run, "master");
    }
    table_finish(&runs, "no runs");
}

const inspect_verb runs_verb = {"runs",
                                .takes = TAKES_MASTER | TAKES_WATCH,
                                .gather = gather_runs,
                                .print = print_runs,
                                .summary = "the runs, and how far each has come",
                                .example = "dtf-inspect runs --master 127.0.0.1:2220"};

static dtf_status gather_variables(const inspect_options *options, json_t **document) {
    return ask_master(options, "/v1/variables", document);
}

// "all", the rows of a part, or how many a Table has there.
static void add_rows(table *tensors, const json_t *tensor) {
    const json_t *part = json_object_get(json_object_get(tensor, "spec"), "shape");
    uint64_t first = (uint64_t)dtf_json_int_at(tensor, "first_row");
    if (json_object_get(tensor, "keys"))
        table_cell(tensors, "%" PRId64 " by key", dtf_json_int_at(tensor, "keys"));
    else if (json_equal(part, json_object_get(json_object_get(tensor, "whole"), "shape")))
        table_cell(tensors, "all");
    else
        table_cell(tensors, "%" PRIu64 "-%" PRIu64, first,
                   first + (uint64_t)json_integer_value(json_array_get(part, 0)) - 1);
}

static void print_variables(const inspect_options *options, json_t *document) {
    (void)options;
    table tensors = table_new("NAME|TENSOR|ROWS|>BYTES|CONTAINER|RUN|DEVICE");
    json_t *tensor, *task;
    EACH_AT (tensor, document, "tensors") {
        table_member(&tensors, tensor, "name");
        table_spec(&tensors, json_object_get(tensor, "whole"));
        add_rows(&tensors, tensor);
        table_bytes(&tensors, tensor, "bytes");
        table_member(&tensors, tensor, "container");
        table_member(&tensors, tensor, "run");
        table_member(&tensors, tensor, "device");
    }
    table_finish(&tensors, "no variables");
    EACH_AT (task, document, "down")
        if (json_is_string(task))
            print_line("%s is down, so what it holds is not listed", json_string_value(task));
}

const inspect_verb variables_verb = {"variables",
                                     .takes = TAKES_MASTER | TAKES_WATCH,
                                     .gather = gather_variables,
                                     .print = print_variables,
                                     .summary = "what each task stores",
                                     .example = "dtf-inspect variables --master 127.0.0.1:2220"};
