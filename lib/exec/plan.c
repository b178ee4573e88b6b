// From an expanded routine to its plan.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "ops/apply.h"

// Rough rates of one core. They only decide where a kernel runs and when links are flushed, never a result.
#define FLOPS_A_SECOND 60e9
#define BYTES_A_SECOND 10e9
#define SECONDS_A_NODE 1e-7

static dtf_status depend(dtf_plan_node *node, dtf_plan_node *on) {
    if (node->once && !on->once)
        return dtf_invalid("it runs once, but \"%s\" does not", on->label);
    if (on->lane != node->lane || on >= node)
        return dtf_invalid("it follows \"%s\", which is no earlier node of its lane", dtf_node_label(on->source));
    on->followers.items[on->followers.count++] = node;
    node->needs++;
    node->needs_again += !on->once;
    node->needs_in_loop += node->loop && on->loop == node->loop;
    return DTF_OK;
}

// Whether the node's output is a stored tensor that other lanes or runs change.
static bool is_shared_memory(const dtf_plan_node *node) {
    const dtf_node *source = node->source;
    if (dtf_node_is(source, "ReadVariable"))
        return ((const dtf_read_variable_params *)source->params)->shared;
    return node->on_loop && dtf_op_is_view(source->op);
}

static dtf_status link_inputs(dtf_plan_node *node) {
    const dtf_node *source = node->source;
    dtf_plan_node *nodes = node->lane->plan->nodes;
    for (int i = 0; i < source->input_count; i++) {
        dtf_plan_node *producer = &nodes[source->inputs[i].node->id];
        DTF_TRY(depend(node, producer));
        dtf_plan_value *value = &producer->outputs[source->inputs[i].port];
        bool reads = !dtf_input_in_mask(source->op->shape_only, i), together = producer->loop == node->loop;
        if (reads && producer->loop && !together && !dtf_node_is(producer->source, "Fold"))
            return dtf_invalid("it reads \"%s\" from outside that node's loop", producer->label);
        if (reads && dtf_node_is(producer->source, "Blank"))
            return dtf_invalid("it reads a value that has only a shape");
        node->inputs[i] = (dtf_plan_input){value, reads && producer->once == node->once, node->loop && !together};
        value->readers += node->inputs[i].counted;
        value->readers_in_loop += node->inputs[i].counted && together;
        value->pinned |= reads && !node->inputs[i].counted;
        node->on_loop |= reads && is_shared_memory(producer);
    }
    for (int i = 0; i < source->after_count; i++)
        DTF_TRY(depend(node, &nodes[source->after[i]->id]));
    return DTF_OK;
}

// A kernel that reads a variable may touch little of it, as a lookup does; so only its other inputs count.
static double estimate_seconds(const dtf_node *source, dtf_team team) {
    double bytes = 0, flops = 0;
    for (int i = 0; i < source->input_count; i++)
        if (!dtf_input_in_mask(source->op->shape_only, i) &&
            !(source->input_count > 1 && dtf_node_is(source->inputs[i].node, "ReadVariable")))
            bytes += (double)dtf_spec_bytes(dtf_input_spec(source, i));
    for (int i = 0; i < source->output_count; i++)
        bytes += (double)dtf_spec_bytes(&source->outputs[i]);
    if (source->op->flops) {
        DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(source);
        flops = source->op->flops(&inference);
    }
    return fmax(bytes / BYTES_A_SECOND, flops / FLOPS_A_SECOND) / DTF_MAX(team.width, 1);
}

void dtf_give_errand(dtf_plan_node *node) {
    if (node->errand)
        return;
    node->errand = dtf_arena_alloc(&node->lane->plan->executor->arena, 1,
                                   sizeof(dtf_errand) + (size_t)node->source->input_count * sizeof(dtf_tensor));
    node->errand->node = node;
}

static void make_scratch_for(const dtf_node *source, dtf_scratch *scratch) {
    while (scratch->specs.count < (size_t)source->input_count + (size_t)source->output_count) {
        DTF_PUSH(&scratch->arguments, (dtf_tensor){0});
        DTF_PUSH(&scratch->specs, (dtf_spec){0});
        DTF_PUSH(&scratch->names, NULL);
    }
}

static void lay_out(dtf_plan_node *node) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_node *source = node->source;
    dtf_arena *arena = &executor->arena;
    make_scratch_for(source, &executor->scratch);
    node->inputs = DTF_ARENA_ARRAY(arena, dtf_plan_input, source->input_count);
    node->outputs = DTF_ARENA_ARRAY(arena, dtf_plan_value, source->output_count);
    node->call = (dtf_call){
        .params = source->params,
        .input_count = source->input_count,
        .output_count = source->output_count,
        .outputs = DTF_ARENA_ARRAY(arena, dtf_tensor, source->output_count),
        .team = executor->setting.team,
        .device = node->device.handle,
    };
    for (int i = 0; i < source->output_count; i++) {
        node->outputs[i].tensor = &node->call.outputs[i];
        node->outputs[i].shelf = dtf_shelf_for(&executor->shelves, node->device, dtf_spec_bytes(&source->outputs[i]));
    }
}

// Each round has params of its own, since a device may still be working on an earlier one.
static void make_room_for_draws(dtf_plan_node *node) {
    const dtf_random_params *params = node->source->params;
    if (!params->_training || !params->_total)
        return;
    int64_t rounds = node->loop ? node->loop->rounds : 1;
    node->draws = DTF_ARENA_ARRAY(&node->lane->plan->executor->arena, dtf_random_params, rounds);
    for (int64_t round = 0; round < rounds; round++)
        node->draws[round] = *params;
}

// The run's length and its head start are known only once its variables have values, which is after planning.
static void locate_offsets(dtf_plan_node *node) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_apply_params *params = node->source->params;
    dtf_apply_params *own = DTF_ARENA_ARRAY(&executor->arena, dtf_apply_params, 1);
    *own = *params;
    own->run_steps = &executor->setting.offsets->run_steps;
    own->head_start = &executor->setting.offsets->head_start;
    node->call.params = own;
}

// A kernel takes the data of such an input for the table itself.
static dtf_status check_tables(const dtf_plan_node *node) {
    if (!(node->source->op->flags & DTF_OP_KEYED))
        return DTF_OK;
    const dtf_plan_node *read = dtf_node_earlier(node, 0);
    bool is_table =
        dtf_node_is(read->source, "ReadVariable") && read->stored[node->source->inputs[0].port]->declared.table.dim ==
                                                         dtf_input_spec(node->source, 0)->shape.dims[1];
    return is_table ? DTF_OK : dtf_invalid("expected a part of a Table, found \"%s\"", read->label);
}

// Its outputs are planned as if all ids were distinct.
static bool has_loose_bounds(const dtf_node *source) {
    unsigned flags = source->op->flags;
    for (int i = 0; i < source->input_count; i++)
        flags |= source->inputs[i].node->op->flags & DTF_OP_SHRINKS;
    return flags & (DTF_OP_SHRINKS | DTF_OP_KEYED);
}

static dtf_status choose_action(dtf_plan_node *node, const dtf_node_note *note) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_op *op = node->source->op;
    node->seconds = SECONDS_A_NODE;
    if (op->flags & DTF_OP_ALIAS) {
        node->act = dtf_act_alias;
        return DTF_OK;
    }
    if (op->flags & DTF_OP_RUNTIME)
        return dtf_plan_runtime_node(node, note);
    node->act = dtf_act_kernel;
    node->kernel = node->device.backend->find_kernel(op->name);
    if (!node->kernel)
        return dtf_invalid("it has no %s kernel", node->device.backend->type);
    node->seconds += (float)estimate_seconds(node->source, executor->setting.team);
    node->on_loop |= (op->flags & DTF_OP_MUTATES) != 0;
    if (op->flags & DTF_OP_RANDOM)
        make_room_for_draws(node);
    DTF_TRY(check_tables(node));
    if (dtf_node_is(node->source, "Apply") || dtf_node_is(node->source, "ApplyRows") ||
        dtf_node_is(node->source, "ApplyKeys"))
        locate_offsets(node);
    int64_t bytes = 0;
    for (int i = 0; i < node->source->output_count && !has_loose_bounds(node->source) && !node->device.gpu; i++)
        bytes = DTF_MAX(bytes, dtf_spec_bytes(&node->source->outputs[i]));
    executor->least_bytes = DTF_MAX(executor->least_bytes, bytes);
    return DTF_OK;
}

static void join_loop(dtf_plan_node *node, const dtf_node_note *note, dtf_int_map *loops) {
    dtf_plan *plan = node->lane->plan;
    uint64_t key = (uint64_t)note->replica << 32 | (uint64_t)note->site.loop;
    node->loop = dtf_int_map_get(loops, key);
    if (!node->loop) {
        node->loop = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_slice_loop, 1);
        node->loop->rounds = node->replica->slices.count;
        dtf_int_map_put(loops, key, node->loop);
        DTF_PUSH(&plan->loops, node->loop);
    }
    node->loop->nodes_left = ++node->loop->node_count;
}

static dtf_status plan_node(dtf_plan_node *node, const dtf_node_note *note, dtf_int_map *loops) {
    dtf_lane *lane = node->lane;
    const dtf_executor_setting *setting = &lane->plan->executor->setting;
    if (note->site.device >= setting->device_count || !setting->devices[note->site.device].backend)
        return dtf_invalid("this task has no such device");
    node->device = setting->devices[note->site.device];
    node->once = note->once;
    node->tower = note->site.tower;
    node->towers = note->site.towers;
    node->replica = note->replica == DTF_NO_REPLICA ? NULL : &lane->plan->routine->replicas.items[note->replica];
    if (note->site.loop && node->replica)
        join_loop(node, note, loops);
    lay_out(node);
    DTF_TRY(link_inputs(node));
    DTF_TRY(choose_action(node, note));
    if (node->kernel && (node->waits || (!node->on_loop && node->seconds > lane->plan->executor->longest_inline)))
        dtf_give_errand(node);
    lane->repeated_count += !node->once;
    if (node->needs == 0)
        DTF_PUSH(&lane->roots, node);
    if (node->needs_again == 0 && !node->once)
        DTF_PUSH(&lane->roots_again, node);
    if (node->loop && node->needs_in_loop == 0)
        DTF_PUSH(&node->loop->roots, node);
    return DTF_OK;
}

// A piece that only an Assemble reads is received straight into the whole.
static void receive_pieces_in_place(dtf_plan_node *assembler) {
    int64_t offset = 0;
    for (int i = 0; i < assembler->source->input_count; i++) {
        dtf_plan_node *piece = &assembler->lane->plan->nodes[assembler->source->inputs[i].node->id];
        if (piece->act == dtf_act_recv && piece->outputs[0].readers == 1 && piece->once == assembler->once &&
            !piece->outputs[0].pinned && piece->loop == assembler->loop) {
            piece->mailbox->assembler = assembler;
            piece->mailbox->offset = offset;
        }
        offset += dtf_spec_bytes(dtf_input_spec(assembler->source, i));
    }
}

static dtf_status plan_lanes(dtf_plan *plan) {
    dtf_executor *executor = plan->executor;
    DTF_EACH (share, &plan->routine->lanes)
        plan->lane_count = DTF_MAX(plan->lane_count, share->number + 1);
    plan->lanes = DTF_ARENA_ARRAY(&executor->arena, dtf_lane, plan->lane_count);
    for (int number = 0; number < plan->lane_count; number++)
        plan->lanes[number] = (dtf_lane){.plan = plan, .number = number};
    DTF_EACH (share, &plan->routine->lanes) {
        DTF_EACH (task, &share->followers) {
            DTF_TRY(dtf_peer_open(executor, *task));
            DTF_PUSH(&plan->lanes[share->number].followers, *task);
        }
    }
    return DTF_OK;
}

static void make_room_for_followers(dtf_plan *plan) {
    DTF_EACH (each, &plan->routine->graph->nodes)
        for (int i = 0; i < (*each)->input_count + (*each)->after_count; i++)
            plan->nodes[(i < (*each)->input_count ? (*each)->inputs[i].node : (*each)->after[i - (*each)->input_count])
                            ->id]
                .followers.count++;
    DTF_EACH (each, &plan->routine->graph->nodes) {
        dtf_plan_node *node = &plan->nodes[(*each)->id];
        node->source = *each;
        node->label = dtf_node_label(*each);
        node->followers.items = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_plan_node *, node->followers.count);
        node->followers.count = 0;
    }
}

static dtf_status plan_nodes(dtf_plan *plan) {
    DTF_CLEANUP(dtf_int_map_free) dtf_int_map loops = {0};
    plan->nodes = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_plan_node, plan->routine->notes.count);
    make_room_for_followers(plan);
    DTF_EACH (note, &plan->routine->notes) {
        dtf_plan_node *node = &plan->nodes[plan->node_count++];
        int lane = dtf_routine_lane_of(plan->routine, note);
        if (lane >= plan->lane_count)
            return dtf_invalid("node \"%s\" is in a lane that this task has no part in", node->label);
        node->lane = &plan->lanes[lane];
        node->lane->nodes = node - node->lane->node_count++;
        DTF_TRY_IN(plan_node(node, note, &loops), "node \"%s\" (%s)", node->label, node->source->op->name);
    }
    for (dtf_plan_node *node = plan->nodes; node < plan->nodes + plan->node_count; node++) {
        if (dtf_node_is(node->source, "Assemble"))
            receive_pieces_in_place(node);
        dtf_plan_early_sends(node);
    }
    return DTF_OK;
}

dtf_status dtf_plan_routine(dtf_executor *executor, dtf_routine *routine) {
    const char *name = dtf_action_names[routine->action];
    if (executor->plans[routine->action])
        return dtf_invalid("routine \"%s\" is given twice", name);
    if (!routine->lanes.count)
        return DTF_OK;
    DTF_TRY(dtf_peer_open(executor, routine->leader));
    dtf_plan *plan = executor->plans[routine->action] = DTF_ARENA_ARRAY(&executor->arena, dtf_plan, 1);
    *plan = (dtf_plan){executor,
                       routine,
                       routine->action,
                       routine->leader,
                       routine->pacing,
                       routine->max_staleness,
                       .receivers = DTF_ARENA_ARRAY(&executor->arena, dtf_plan_nodes, executor->task_count)};
    if (routine->counter)
        plan->container = executor->setting.find_container(executor->setting.context, routine->counter);
    DTF_TRY_IN(plan_lanes(plan), "routine \"%s\"", name);
    DTF_TRY_IN(plan_nodes(plan), "routine \"%s\"", name);
    dtf_graph_finish(routine->graph);
    free(routine->notes.items);
    routine->notes = (__typeof__(routine->notes)){0};
    return DTF_OK;
}

static void free_state(const dtf_plan_node *node, const dtf_kernel *kernel, void *state) {
    void (*release)(void *) = kernel->release ? kernel->release : free;
    if (!node->device.gpu)
        release(state);
    else if (!node->device.gpu->stuck)
        DTF_WITH_GPU(node->device.gpu, release(state));
}

void dtf_plan_free(dtf_plan *plan) {
    if (!plan)
        return;
    for (dtf_plan_node *node = plan->nodes; node && node < plan->nodes + plan->node_count; node++) {
        if (node->call.state)
            free_state(node, node->kernel, node->call.state);
        if (dtf_node_is(node->source, "Fold") && node->fold && node->fold->call.state)
            free_state(node, node->fold->kernel, node->fold->call.state);
        if (node->errand)
            dtf_status_free(node->errand->outcome);
    }
    for (dtf_lane *lane = plan->lanes; lane && lane < plan->lanes + plan->lane_count; lane++) {
        free(lane->roots.items);
        free(lane->roots_again.items);
        free(lane->tickets.items);
        free(lane->followers.items);
    }
    DTF_EACH (loop, &plan->loops)
        free((*loop)->roots.items);
    for (int task = 0; task < plan->executor->task_count; task++)
        free(plan->receivers[task].items);
    dtf_known_examples_free(&plan->known_examples);
    free(plan->loops.items);
    free(plan->held_reports.items);
}
