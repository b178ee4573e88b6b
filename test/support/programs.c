#include "support/programs.h"

#include <string.h>

#include "base/json.h"
#include "lower/emit.h"

static int task_of(const dtf_program *program, const dtf_node *node) {
    return dtf_task_of(program, node->device);
}

static const dtf_edge_params *edge_of(const dtf_node *node) {
    return node->params;
}

static void check_local(const dtf_program *program, const dtf_routine *routine, const dtf_node *node,
                        const dtf_node *earlier) {
    assert_true(earlier->id < node->id);
    assert_int_equal(earlier->lane, node->lane);
    assert_int_equal(task_of(program, earlier), task_of(program, node));
    assert_true(!routine->notes[node->id].once || routine->notes[earlier->id].once);
}

// A Recv that no Offer feeds comes right after its Send, so the whole graph has an order and cannot deadlock.
static const dtf_node *sender_of(const dtf_routine *routine, const dtf_node *node) {
    const dtf_node *before = node->id ? routine->graph->nodes.items[node->id - 1] : node;
    bool paired = dtf_node_is(node, "Recv") && dtf_node_is(before, "Send");
    return paired ? before : NULL;
}

static void check_edges(const dtf_program *program, const dtf_routine *routine) {
    json_auto_t *seen = json_object();
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each, *send = sender_of(routine, node);
        for (int i = 0; i < node->input_count; i++) {
            check_local(program, routine, node, node->inputs[i].node);
            assert_int_equal(node->inputs[i].node->device, node->device);
        }
        for (int i = 0; i < node->after_count; i++)
            check_local(program, routine, node, node->after[i]);
        if (!dtf_node_is(node, "Recv"))
            continue;
        DTF_AUTO_FREE char *number = dtf_format("%d", (int)edge_of(node)->edge);
        assert_null(json_object_get(seen, number));
        json_object_set(seen, number, json_true());
        if (!send) {
            assert_true(routine->pacing == DTF_PACING_QUORUM && node->lane == 0);
            continue;
        }
        assert_int_equal(edge_of(send)->edge, edge_of(node)->edge);
        assert_int_equal(edge_of(send)->task, task_of(program, node));
        assert_int_equal(edge_of(node)->task, task_of(program, send));
        assert_int_equal(routine->notes[send->id].once, routine->notes[node->id].once);
        dtf_output value = routine->notes[send->id].carries;
        DTF_AUTO_FREE char *trip = dtf_format("%d:%d to %d", value.node->id, value.port, node->device);
        assert_null(json_object_get(seen, trip));
        json_object_set(seen, trip, json_true());
    }
}

static void mark_ancestors(const dtf_routine *routine, bool *marks) {
    for (size_t id = routine->graph->nodes.count; id-- > 0;) {
        const dtf_node *node = routine->graph->nodes.items[id], *send = sender_of(routine, node);
        for (int i = 0; marks[id] && i < node->input_count; i++)
            marks[node->inputs[i].node->id] = true;
        for (int i = 0; marks[id] && i < node->after_count; i++)
            marks[node->after[i]->id] = true;
        if (marks[id] && send)
            marks[send->id] = true;
    }
}

// A computed value that stops in host memory on its way to another task.
static bool is_leaving(const dtf_program *program, const dtf_routine *routine, const dtf_node *node) {
    const dtf_node *send = sender_of(routine, node);
    return send && task_of(program, send) == task_of(program, node) &&
           !dtf_node_is(send->inputs[0].node, "ReadVariable");
}

// The NoOp that an Advance waits for precedes every write, and nothing but writes is left for after it.
static void check_atomic(const dtf_program *program, const dtf_routine *routine, const dtf_node *advance) {
    DTF_AUTO_FREE bool *before = DTF_NEW_ARRAY(bool, routine->graph->nodes.count);
    const dtf_node *commit = advance->after[advance->after_count - 1];
    before[commit->id] = true;
    mark_ancestors(routine, before);
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each;
        if (task_of(program, node) != task_of(program, advance) || node->lane != advance->lane)
            continue;
        if (node->op->flags & DTF_OP_MUTATES && dtf_node_is(node->inputs[0].node, "ReadVariable")) {
            if (!((const dtf_read_variable_params *)node->inputs[0].node->params)->shared)
                assert_ptr_equal(node->after[0], commit);
            for (int i = 0; i < node->input_count; i++)
                assert_true(before[node->inputs[i].node->id]);
        } else if (!before[node->id] && node->output_count && !is_leaving(program, routine, node)) {
            fail_msg("\"%s\" may run after the commit", node->name);
        }
    }
}

static void check_partitions(const dtf_program *program) {
    size_t expected = 0, found = 0;
    DTF_EACH (routine, &program->routines)
        expected += routine->graph->nodes.count;
    for (int task = 0; task < program->task_count; task++) {
        json_auto_t *partition = dtf_partition(program, task);
        json_t *routines = json_object_get(partition, "routines"), *routine, *lane;
        assert_int_equal(json_array_size(json_object_get(partition, "stored")), program->tasks[task].stored.count);
        assert_true(program->tasks[task].takes_part || !json_array_size(routines));
        size_t i, j;
        json_array_foreach (routines, i, routine)
            json_array_foreach (json_object_get(routine, "lanes"), j, lane)
                found += json_array_size(json_object_get(lane, "nodes"));
    }
    if (program->job->config.opt_level == 0)
        assert_int_equal(found, expected);
    else
        assert_in_range(found, 1, expected);
}

void programs_release(compilation *self) {
    json_decref(self->described);
    dtf_program_free(self->program);
    dtf_topology_free(&self->topology);
    self->described = NULL;
    self->program = NULL;
}

dtf_status programs_compile_with(compilation *self, const char *const *settings) {
    programs_release(self);
    for (int i = 0; i < self->ps; i++)
        dtf_topology_add_task(&self->topology, "ps", i, NULL, 1, 0);
    for (int i = 0; i < self->workers; i++)
        dtf_topology_add_task(&self->topology, "worker", i, NULL, self->cpus, self->gpus);
    json_auto_t *document = jobs_json(self->text);
    for (; *settings; settings++)
        assert_succeeds(dtf_job_override(document, *settings));
    DTF_TRY(dtf_compile(document, &self->topology, &self->request, &self->program));
    DTF_EACH (routine, &self->program->routines) {
        check_edges(self->program, routine);
        DTF_EACH (node, &routine->graph->nodes)
            if (dtf_node_is(*node, "Advance"))
                check_atomic(self->program, routine, *node);
    }
    check_partitions(self->program);
    self->described = dtf_program_describe(self->program);
    assert_non_null(self->described);
    return DTF_OK;
}

int programs_count(const compilation *self, int task, const char *op, const char *label) {
    int count = 0;
    DTF_EACH (node, &self->program->routines.items[0].graph->nodes)
        count += (task == ANY_TASK || task_of(self->program, *node) == task) && dtf_node_is(*node, op) &&
                 (!label || strcmp(dtf_node_label(*node), label) == 0);
    return count;
}

int64_t programs_figure(const compilation *self, int task, const char *key) {
    return dtf_json_int_at(json_array_get(json_object_get(self->described, "tasks"), (size_t)task), key);
}
