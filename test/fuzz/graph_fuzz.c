// A graph file through every stage that needs no data: overrides, checks, gradients, placement, lowering, and
// each task's expansion. Lines after a line "--set" are overrides.
#include <stdio.h>
#include <string.h>

#include "accepted.h"
#include "front/job.h"
#include "lower/compile.h"
#include "lower/describe.h"
#include "lower/expand.h"
#include "lower/place.h"
#include "lower/place_nodes.h"
#include "ops/variable.h"
#include "protocol/registration.h"
#include "transform/gradients.h"

static void require(bool condition, const char *what) {
    if (condition)
        return;
    (void)fprintf(stderr, "%s\n", what);
    abort();
}

static void differentiate(dtf_job *job) {
    DTF_CLEANUP(dtf_gradients_free) dtf_gradients gradients;
    if (!accepted(dtf_differentiate(job->graph, job->train.loss.output, job->variables.items, (int)job->variables.count,
                                    DTF_GRADIENTS_SPARSE_OR_DENSE, &gradients)))
        return;
    for (int i = 0; i < gradients.count; i++) {
        const dtf_node *variable = job->variables.items[i];
        dtf_output dense = gradients.variables[i].dense;
        require(!dense.node || dtf_shape_compatible(&dtf_output_spec(dense)->shape, &variable->outputs[0].shape),
                "a gradient must have its variable's shape");
        dtf_job_optimizer_for(job, variable);
    }
}

static dtf_topology cluster(int ps_count) {
    dtf_topology topology = {0};
    for (int i = 0; i < ps_count; i++)
        dtf_topology_add_task(&topology, "ps", i, NULL, 1, 0);
    for (int i = 0; i < 2; i++)
        dtf_topology_add_task(&topology, "worker", i, NULL, 2, i);
    return topology;
}

static void place(const dtf_job *job, int ps_count, bool training) {
    DTF_CLEANUP(dtf_topology_free) dtf_topology topology = cluster(ps_count);
    DTF_AUTO_FREE bool *needed = DTF_NEW_ARRAY(bool, job->graph->nodes.count);
    needed[job->graph->nodes.count - 1] = true;
    dtf_graph_mark_needed(job->graph, needed);
    DTF_CLEANUP(dtf_placement_free) dtf_placement placement;
    if (!accepted(dtf_place(job, &topology, &(dtf_place_request){needed, training, NULL}, &placement)))
        return;
    DTF_EACH (node, &job->graph->nodes) {
        int device = dtf_placement_device(&placement, *node, placement.workers[0].first_device);
        require((size_t)device < topology.devices.count && *dtf_placement_why(&placement, *node),
                "every node must have a device and a reason");
    }
}

static bool succeeded(dtf_status status) {
    bool ok = !status;
    if (!ok)
        (void)fprintf(stderr, "%s\n", status->message);
    dtf_status_free(status);
    return ok;
}

static void register_routine(const dtf_program *program, const dtf_routine *routine) {
    json_auto_t *json = dtf_routine_to_json(routine);
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    DTF_CLEANUP(dtf_routine_free) dtf_routine shared = {0};
    require(succeeded(dtf_routine_from_json(json, program->task_count, &arena, &shared)),
            "a task must be able to read a routine");
    for (int task = 0; task < program->task_count; task++) {
        DTF_CLEANUP(dtf_routine_free) dtf_routine own = {0};
        dtf_expansion_place where = {task, program->task_count, dtf_cpu_count(program, task)};
        require(succeeded(dtf_expand(&shared, where, &own)), "every task must be able to expand a routine");
    }
}

static void compile(json_t *document, int ps_count, dtf_action action, const char *node) {
    DTF_CLEANUP(dtf_topology_free) dtf_topology topology = cluster(ps_count);
    json_auto_t *fetch = json_pack("[s]", node);
    dtf_program *program;
    if (!accepted(dtf_compile_without_data(
            document, &topology, &(dtf_compile_request){action, fetch, .predict = fetch, .offline = true}, &program)))
        return;
    json_auto_t *described = dtf_program_describe(program, DTF_DESCRIBE_ALL);
    require(described, "a program must have a description");
    DTF_EACH (routine, &program->routines)
        register_routine(program, routine);
    dtf_program_free(program);
}

// Replicas and parts multiply the work, and millions of nodes are slow without being wrong.
static bool is_small(const dtf_job *job) {
    enum { MOST = 64 };
    DTF_EACH (variable, &job->variables)
        if (((const dtf_variable_params *)(*variable)->params)->partitions > MOST)
            return false;
    return job->train.replicas <= MOST && job->train.replicas_to_aggregate <= MOST;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    static const char divider[] = "\n--set\n";
    DTF_AUTO_FREE char *text = memcpy(dtf_calloc(length + 1, 1), bytes, length);
    char *overrides = strstr(text, divider);
    if (overrides) {
        *overrides = '\0';
        overrides += strlen(divider);
    }
    json_auto_t *document = json_loads(text, JSON_DECODE_ANY, NULL);
    if (!document)
        return 0;
    while (overrides)
        accepted(dtf_job_override(document, strsep(&overrides, "\n")));
    dtf_job *job;
    if (!accepted(dtf_job_parse(document, &job)))
        return 0;
    accepted(dtf_job_check_training(job));
    const char *last = job->graph->nodes.items[job->graph->nodes.count - 1]->name;
    for (int action = 0; dtf_action_names[action] && is_small(job); action++)
        compile(document, 3 * (int)(length % 2), (dtf_action)action, last);
    if (job->train.present)
        differentiate(job);
    place(job, 0, job->train.present);
    place(job, 3, job->train.present);
    dtf_job_free(job);
    return 0;
}
