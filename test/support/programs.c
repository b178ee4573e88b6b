#include "support/programs.h"

#include <string.h>

#include "base/json.h"
#include "lower/describe.h"
#include "lower/expand.h"
#include "protocol/registration.h"
#include "worker/partition.h"

// A node of some task's expanded routine.
typedef struct vertex {
    int task;
    const dtf_node *node;
    const dtf_node_note *note;
    struct vertex *sender; // of a Recv
    bool received, done, marked;
} vertex;

// One routine on all tasks.
typedef struct {
    int task_count;
    const dtf_routine *own;
    vertex **vertices;       // by task and node id
    DTF_VEC(vertex *) order; // in which they can run
    dtf_arena arena;
} joined;

#define EACH_VERTEX(each, all) \
    for (int on = 0; on < (all)->task_count; on++) \
        for (vertex * (each) = (all)->vertices[on]; (each) < (all)->vertices[on] + (all)->own[on].notes.count; (each)++)

static const dtf_edge_params *edge_of(const vertex *end) {
    return end->node->params;
}

static int lane_of(const joined *all, const vertex *at) {
    return dtf_routine_lane_of(&all->own[at->task], at->note);
}

static int need_count(const vertex *at) {
    return at->node->input_count + at->node->after_count + (at->sender != NULL);
}

// Its inputs, then its control inputs, and then its Send.
static vertex *need(const joined *all, const vertex *at, int i) {
    const dtf_node *node = at->node;
    if (i == node->input_count + node->after_count)
        return at->sender;
    return &all->vertices[at->task]
                         [(i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count])->id];
}

static uint64_t edge_key(int64_t from, int64_t to, int64_t edge) {
    return (uint64_t)from << 48 | (uint64_t)to << 32 | (uint64_t)edge;
}

// Each Send has one Recv of the same spec. Only a quorum's update has a Recv without a Send, which an Offer feeds.
static void pair_edges(joined *all) {
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map sends = {0};
    EACH_VERTEX(send, all) {
        if (!dtf_node_is(send->node, "Send"))
            continue;
        uint64_t key = edge_key(send->task, edge_of(send)->task, edge_of(send)->edge);
        assert_null(dtf_int_map_get(&sends, key));
        dtf_int_map_put(&sends, key, send);
    }
    EACH_VERTEX(recv, all) {
        if (!dtf_node_is(recv->node, "Recv"))
            continue;
        vertex *send = recv->sender =
            dtf_int_map_get(&sends, edge_key(edge_of(recv)->task, recv->task, edge_of(recv)->edge));
        if (!send) {
            assert_true(all->own->pacing == DTF_PACING_QUORUM && lane_of(all, recv) == 0);
            continue;
        }
        assert_false(send->received);
        send->received = true;
        assert_int_equal(send->node->input_count, recv->node->output_count);
        if (recv->node->output_count)
            assert_string_equal(dtf_spec_text(dtf_input_spec(send->node, 0)).chars,
                                dtf_spec_text(recv->node->outputs).chars);
    }
    EACH_VERTEX(each, all)
    assert_int_equal(each->received, dtf_node_is(each->node, "Send"));
}

static void check_needs(const joined *all, const vertex *at) {
    for (int i = 0; i < need_count(at); i++) {
        const vertex *earlier = need(all, at, i);
        assert_int_equal(lane_of(all, earlier), lane_of(all, at));
        assert_true(!at->note->once || earlier->note->once);
        if (earlier == at->sender) {
            assert_int_equal(earlier->note->once, at->note->once);
            assert_true(dtf_in_same_loop(earlier->note, at->note));
        } else {
            assert_true(earlier < at);
        }
        if (i < at->node->input_count)
            assert_int_equal(earlier->note->site.device, at->note->site.device);
    }
}

// A loop that sends to a task also hears from it in each round, so neither can run ahead of the other.
static void check_loops_are_paced(const joined *all) {
    EACH_VERTEX(send, all) {
        if (!send->received || !send->note->site.loop || edge_of(send)->task == send->task)
            continue;
        bool hears = false;
        for (const vertex *other = all->vertices[send->task];
             other < all->vertices[send->task] + all->own[send->task].notes.count; other++)
            hears |= other->sender && other->sender->task == edge_of(send)->task &&
                     dtf_in_same_loop(other->note, send->note);
        assert_true(hears);
    }
}

static void check_no_value_travels_twice(const joined *all) {
    json_auto_t *seen = json_object();
    EACH_VERTEX(recv, all) {
        if (!recv->sender || !recv->node->output_count)
            continue;
        dtf_output value = recv->sender->node->inputs[0];
        DTF_AUTO_FREE char *trip = dtf_format("%d:%d from %d to %d/%d", value.node->id, value.port, recv->sender->task,
                                              recv->task, recv->note->site.device);
        if (json_object_get(seen, trip))
            fail_msg("\"%s\" (%s) travels twice: %s", dtf_node_label(value.node), value.node->op->name, trip);
        json_object_set(seen, trip, json_true());
    }
}

// The tasks' graphs together have an order, and so cannot deadlock.
static void find_order(joined *all) {
    for (size_t before = SIZE_MAX; before != all->order.count;) {
        before = all->order.count;
        EACH_VERTEX(each, all) {
            bool ready = !each->done;
            for (int i = 0; ready && i < need_count(each); i++)
                ready = need(all, each, i)->done;
            each->done |= ready;
            if (ready)
                DTF_PUSH(&all->order, each);
        }
    }
    EACH_VERTEX(each, all)
    if (!each->done)
        fail_msg("\"%s\" (%s) can never run", dtf_node_label(each->node), each->node->op->name);
}

static void mark_ancestors(const joined *all, const vertex *of) {
    EACH_VERTEX(each, all)
    each->marked = each == of;
    for (size_t place = all->order.count; place-- > 0;)
        for (int i = 0; all->order.items[place]->marked && i < need_count(all->order.items[place]); i++)
            need(all, all->order.items[place], i)->marked = true;
}

static bool comes_after(const dtf_node *node, const dtf_node *earlier) {
    for (int i = 0; i < node->after_count; i++)
        if (node->after[i] == earlier)
            return true;
    return false;
}

// A computed value is being folded, cut, rounded or brought to host memory on its way to another task.
static bool is_leaving(const vertex *at) {
    const dtf_node *node = at->node;
    if (at->sender ? at->sender->task != at->task
                   : !dtf_node_is(node, "Fold") && !dtf_node_is(node, "Window") && !dtf_node_is(node, "ToBfloat16"))
        return false;
    const dtf_node *owner = (at->sender ? at->sender->node : node)->inputs[0].node;
    while (dtf_op_is_view(owner->op))
        owner = owner->inputs[0].node;
    return !dtf_node_is(owner, "ReadVariable");
}

// The one node but writes that an Advance waits for precedes every write, and nothing but writes is left for after it.
static void check_atomic(const joined *all, const vertex *advance) {
    const vertex *commit = NULL;
    for (int i = 0; i < need_count(advance); i++) {
        if (need(all, advance, i)->node->op->flags & DTF_OP_MUTATES)
            continue;
        assert_null(commit);
        commit = need(all, advance, i);
    }
    assert_non_null(commit);
    mark_ancestors(all, commit);
    EACH_VERTEX(each, all) {
        const dtf_node *node = each->node;
        if (each->task != advance->task || lane_of(all, each) != lane_of(all, advance))
            continue;
        if (node->op->flags & DTF_OP_MUTATES && dtf_node_is(node->inputs[0].node, "ReadVariable")) {
            if (!((const dtf_read_variable_params *)node->inputs[0].node->params)->shared)
                assert_true(comes_after(node, commit->node));
            for (int i = 0; i < node->input_count; i++)
                assert_true(need(all, each, i)->marked);
        } else if (!each->marked && node->output_count && !is_leaving(each)) {
            fail_msg("\"%s\" (%s) may run after the commit", dtf_node_label(node), node->op->name);
        }
    }
}

static void check_routine(const dtf_routine *own, int task_count) {
    joined all = {task_count, .own = own};
    all.vertices = DTF_ARENA_ARRAY(&all.arena, vertex *, task_count);
    for (int task = 0; task < task_count; task++) {
        all.vertices[task] = DTF_ARENA_ARRAY(&all.arena, vertex, own[task].notes.count + 1);
        for (size_t id = 0; id < own[task].notes.count; id++)
            all.vertices[task][id] =
                (vertex){task, own[task].graph->nodes.items[id], .note = &own[task].notes.items[id]};
    }
    pair_edges(&all);
    EACH_VERTEX(each, &all)
    check_needs(&all, each);
    check_no_value_travels_twice(&all);
    check_loops_are_paced(&all);
    find_order(&all);
    EACH_VERTEX(each, &all)
    if (dtf_node_is(each->node, "Advance"))
        check_atomic(&all, each);
    free(all.order.items);
    dtf_arena_free(&all.arena);
}

dtf_partition programs_partition(const compilation *self, int task) {
    const dtf_program *program = self->program;
    json_auto_t *routines = json_array();
    dtf_register_request request = {.optimize = program->job->config.opt_level > 0, .routines = routines};
    DTF_EACH (info, &self->topology.tasks)
        DTF_PUSH(&request.tasks, (dtf_task_address){.name = info->name});
    DTF_EACH (routine, &program->routines)
        json_array_append_new(routines, dtf_routine_to_json(routine));
    DTF_EACH (device, &self->topology.devices)
        if (device->task == task)
            DTF_PUSH(&request.devices, (dtf_task_device){.type = device->type});
    dtf_partition partition;
    assert_succeeds(dtf_partition_read(&request, self->topology.tasks.items[task].name, &partition));
    free(request.tasks.items);
    free(request.devices.items);
    return partition;
}

// A task makes of its registration what the master makes of the routine, or less if it may optimize.
static void check_registration(const compilation *self, int task, dtf_routine *const *expanded) {
    DTF_CLEANUP(dtf_partition_free) dtf_partition partition = programs_partition(self, task);
    assert_int_equal(partition.routines.count, self->program->routines.count);
    for (size_t i = 0; i < partition.routines.count; i++) {
        size_t found = partition.routines.items[i].notes.count, expected = expanded[i][task].notes.count;
        assert_true(self->program->tasks[task].takes_part || !expected);
        if (self->program->job->config.opt_level == 0)
            assert_int_equal(found, expected);
        else
            assert_in_range(found, expected > 0, expected);
    }
}

static dtf_routine *expand_everywhere(const dtf_program *program, const dtf_routine *routine) {
    dtf_routine *own = DTF_NEW_ARRAY(dtf_routine, program->task_count);
    for (int task = 0; task < program->task_count; task++)
        assert_succeeds(dtf_expand(
            routine, (dtf_expansion_place){task, program->task_count, dtf_cpu_count(program, task)}, &own[task]));
    return own;
}

static void free_expanded(const dtf_program *program, dtf_routine *own) {
    for (int task = 0; own && task < program->task_count; task++)
        dtf_routine_free(&own[task]);
    free(own);
}

static void check_program(compilation *self) {
    const dtf_program *program = self->program;
    dtf_routine *expanded[DTF_ACTION_COUNT] = {0};
    for (size_t i = 0; i < program->routines.count; i++) {
        expanded[i] = expand_everywhere(program, &program->routines.items[i]);
        check_routine(expanded[i], program->task_count);
    }
    for (int task = 0; task < program->task_count; task++)
        check_registration(self, task, expanded);
    self->own = expanded[0];
    for (size_t i = 1; i < program->routines.count; i++)
        free_expanded(program, expanded[i]);
}

void programs_release(compilation *self) {
    json_decref(self->described);
    free_expanded(self->program, self->own);
    dtf_program_free(self->program);
    dtf_topology_free(&self->topology);
    self->described = NULL;
    self->own = NULL;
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
    DTF_TRY(dtf_compile_without_data(document, &self->topology, &self->request, &self->program));
    if (self->only_compiled)
        return DTF_OK;
    check_program(self);
    self->described = dtf_program_describe(self->program, DTF_DESCRIBE_ALL);
    assert_non_null(self->described);
    return DTF_OK;
}

int programs_count(const compilation *self, int task, const char *op, const char *label) {
    int count = 0;
    for (int on = 0; on < self->program->task_count; on++)
        DTF_EACH (node, &self->own[on].graph->nodes)
            count += (task == ANY_TASK || on == task) && dtf_node_is(*node, op) &&
                     (!label || strcmp(dtf_node_label(*node), label) == 0);
    return count;
}

int64_t programs_figure(const compilation *self, int task, const char *key) {
    return dtf_json_int_at(json_array_get(json_object_get(self->described, "tasks"), (size_t)task), key);
}
