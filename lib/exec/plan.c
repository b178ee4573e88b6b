// From a routine as JSON to its plan. Nodes go through the graph's own checks, so kernels can trust their shapes.
#include "exec/plan.h"

#include <math.h>
#include <string.h>

#include "ops/ops.h"

// Rough rates of one core. They only decide where a kernel runs and when links are flushed, never a result.
#define FLOPS_A_SECOND 60e9
#define BYTES_A_SECOND 10e9
#define SECONDS_A_NODE 1e-7

enum { MOST_LANES = 1 << 20 };

int dtf_routine_id(const char *name) {
    static const char *const names[DTF_ROUTINE_COUNT] = {"train", "eval", "predict", "fetch"};
    for (int id = 0; id < DTF_ROUTINE_COUNT; id++)
        if (strcmp(name, names[id]) == 0)
            return id;
    return -1;
}

static dtf_status earlier_node(const dtf_graph *graph, const json_t *index, dtf_node **node) {
    json_int_t id = json_integer_value(index);
    if (!json_is_integer(index) || id < 0 || (size_t)id >= graph->nodes.count)
        return dtf_invalid("an input is not an earlier node");
    *node = graph->nodes.items[id];
    return DTF_OK;
}

static dtf_status read_node(dtf_graph *graph, json_t *json, dtf_node **node) {
    json_t *inputs = json_object_get(json, "inputs"), *after = json_object_get(json, "after");
    DTF_AUTO_FREE dtf_output *outputs = DTF_NEW_ARRAY(dtf_output, json_array_size(inputs));
    DTF_AUTO_FREE dtf_node **earlier = DTF_NEW_ARRAY(dtf_node *, json_array_size(after));
    json_t *attrs = json_object_get(json, "attrs");
    dtf_node_def def = {
        .name = dtf_graph_unique_name(graph, dtf_json_string_at(json, "name")),
        .op = dtf_op_find(dtf_json_string_at(json, "op")),
        .attrs = json_is_null(attrs) ? NULL : attrs,
        .input_count = (int)json_array_size(inputs),
        .after_count = (int)json_array_size(after),
        .inputs = outputs,
        .after = earlier,
    };
    if (!def.op)
        return dtf_invalid("this build has no op \"%s\"", dtf_json_string_at(json, "op"));
    for (int i = 0; i < def.input_count; i++) {
        json_t *pair = json_array_get(inputs, (size_t)i);
        DTF_TRY(earlier_node(graph, json_array_get(pair, 0), &outputs[i].node));
        outputs[i].port = (int)json_integer_value(json_array_get(pair, 1));
    }
    for (int i = 0; i < def.after_count; i++)
        DTF_TRY(earlier_node(graph, json_array_get(after, (size_t)i), &earlier[i]));
    return dtf_graph_add(graph, &def, node);
}

static dtf_status depend(dtf_plan_node *node, dtf_plan_node *on) {
    if (node->once && !on->once)
        return dtf_invalid("it runs once, but \"%s\" does not", on->source->name);
    DTF_PUSH(&on->followers, node);
    node->needs++;
    node->needs_again += !on->once;
    return DTF_OK;
}

// Whether the node's output is a stored tensor that other lanes or runs change.
static bool is_shared_memory(const dtf_plan_node *node) {
    const dtf_node *source = node->source;
    if (dtf_node_is(source, "ReadVariable"))
        return ((const dtf_read_variable_params *)source->params)->shared;
    return node->on_loop && ((source->op->flags & DTF_OP_ALIAS) || dtf_node_is(source, "Window"));
}

static dtf_status link_inputs(dtf_plan_node *node) {
    const dtf_node *source = node->source;
    for (int i = 0; i < source->input_count; i++) {
        dtf_plan_node *producer = &node->lane->nodes[source->inputs[i].node->id];
        dtf_value *value = &producer->outputs[source->inputs[i].port];
        bool reads = !dtf_input_in_mask(source->op->shape_only, i);
        node->inputs[i] = (dtf_plan_input){value, reads && producer->once == node->once};
        node->input_names[i] = producer->label;
        value->readers += node->inputs[i].counted;
        value->pinned |= reads && !node->inputs[i].counted;
        node->on_loop |= reads && is_shared_memory(producer);
        DTF_TRY(depend(node, producer));
    }
    for (int i = 0; i < source->after_count; i++)
        DTF_TRY(depend(node, &node->lane->nodes[source->after[i]->id]));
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

static dtf_status lay_out(dtf_plan_node *node) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_node *source = node->source;
    dtf_arena *arena = &executor->arena;
    node->inputs = DTF_ARENA_ARRAY(arena, dtf_plan_input, source->input_count);
    node->input_names = DTF_ARENA_ARRAY(arena, const char *, source->input_count);
    node->arguments = DTF_ARENA_ARRAY(arena, dtf_tensor, source->input_count);
    node->specs = DTF_ARENA_ARRAY(arena, dtf_spec, source->input_count + source->output_count);
    node->outputs = DTF_ARENA_ARRAY(arena, dtf_value, source->output_count);
    node->call = (dtf_call){
        .params = source->params,
        .input_count = source->input_count,
        .output_count = source->output_count,
        .inputs = node->arguments,
        .outputs = DTF_ARENA_ARRAY(arena, dtf_tensor, source->output_count),
        .team = executor->setting.team,
        .device = node->device.handle,
    };
    for (int i = 0; i < source->output_count; i++) {
        if (dtf_shape_count(&source->outputs[i].shape) < 0)
            return dtf_invalid("the size of %s is not known", dtf_spec_text(&source->outputs[i]).chars);
        node->outputs[i].tensor = &node->call.outputs[i];
        node->outputs[i].shelf = dtf_shelf_for(&executor->shelves, node->device, dtf_spec_bytes(&source->outputs[i]));
    }
    return DTF_OK;
}

static dtf_status choose_action(dtf_plan_node *node) {
    dtf_executor *executor = node->lane->plan->executor;
    const dtf_op *op = node->source->op;
    node->seconds = SECONDS_A_NODE;
    if (op->flags & DTF_OP_ALIAS) {
        node->act = dtf_act_alias;
        return DTF_OK;
    }
    if (op->flags & DTF_OP_RUNTIME)
        return dtf_plan_runtime_node(node);
    node->act = dtf_act_kernel;
    node->kernel = node->device.backend->find_kernel(op->name);
    if (!node->kernel)
        return dtf_invalid("it has no %s kernel", node->device.backend->type);
    node->seconds += estimate_seconds(node->source, executor->setting.team);
    node->on_loop |= (op->flags & DTF_OP_MUTATES) != 0;
    int64_t bytes = 0;
    for (int i = 0; i < node->source->output_count && !(op->flags & DTF_OP_SHRINKS) && !node->device.gpu; i++)
        bytes = DTF_MAX(bytes, dtf_spec_bytes(&node->source->outputs[i]));
    executor->least_bytes = DTF_MAX(executor->least_bytes, bytes);
    return DTF_OK;
}

static dtf_status plan_node(dtf_plan_node *node, json_t *json) {
    const dtf_executor_setting *setting = &node->lane->plan->executor->setting;
    int64_t device = dtf_json_int_at(json, "device");
    if (device < 0 || device >= setting->device_count || !setting->devices[device].backend)
        return dtf_invalid("this task has no such device");
    node->device = setting->devices[device];
    node->once = dtf_json_bool_at(json, "once");
    DTF_TRY(lay_out(node));
    DTF_TRY(link_inputs(node));
    return choose_action(node);
}

// A piece that only an Assemble reads is received straight into the whole.
static void receive_pieces_in_place(dtf_plan_node *assembler) {
    int64_t offset = 0;
    for (int i = 0; i < assembler->source->input_count; i++) {
        dtf_plan_node *piece = &assembler->lane->nodes[assembler->source->inputs[i].node->id];
        if (piece->act == dtf_act_recv && piece->outputs[0].readers == 1 && piece->once == assembler->once &&
            !piece->outputs[0].pinned) {
            piece->mailbox->assembler = assembler;
            piece->mailbox->offset = offset;
        }
        offset += dtf_spec_bytes(dtf_input_spec(assembler->source, i));
    }
}

static dtf_status plan_lane(dtf_lane *lane, json_t *json) {
    dtf_executor *executor = lane->plan->executor;
    json_t *nodes = json_object_get(json, "nodes"), *item;
    size_t index;
    lane->graph = dtf_graph_new();
    lane->nodes = DTF_ARENA_ARRAY(&executor->arena, dtf_plan_node, json_array_size(nodes));
    json_array_foreach (nodes, index, item) {
        dtf_node *source = NULL;
        DTF_TRY(read_node(lane->graph, item, &source));
        dtf_plan_node *node = &lane->nodes[lane->node_count++];
        const char *label = dtf_json_string_at(item, "label");
        *node = (dtf_plan_node){.source = source, .label = *label ? label : source->name, .lane = lane};
        DTF_TRY_IN(plan_node(node, item), "node \"%s\" (%s)", source->name, source->op->name);
        lane->repeated_count += !node->once;
        if (node->needs == 0)
            DTF_PUSH(&lane->roots, node);
        if (node->needs_again == 0 && !node->once)
            DTF_PUSH(&lane->roots_again, node);
    }
    for (int i = 0; i < lane->node_count; i++) {
        if (dtf_node_is(lane->nodes[i].source, "Assemble"))
            receive_pieces_in_place(&lane->nodes[i]);
        dtf_plan_early_sends(&lane->nodes[i]);
    }
    json_array_foreach (json_object_get(json, "followers"), index, item) {
        DTF_TRY(dtf_peer_open(executor, json_integer_value(item)));
        if (json_integer_value(item) != executor->self)
            DTF_PUSH(&lane->followers, (int)json_integer_value(item));
    }
    return DTF_OK;
}

static dtf_status plan_lanes(dtf_plan *plan, json_t *lanes) {
    json_t *json;
    size_t index;
    json_array_foreach (lanes, index, json) {
        int64_t number = dtf_json_int_at(json, "lane");
        if (number < 0 || number >= MOST_LANES)
            return dtf_invalid("a lane's number is out of range");
        plan->lane_count = DTF_MAX(plan->lane_count, (int)number + 1);
    }
    plan->lanes = DTF_ARENA_ARRAY(&plan->executor->arena, dtf_lane, plan->lane_count);
    for (int number = 0; number < plan->lane_count; number++)
        plan->lanes[number] = (dtf_lane){.plan = plan, .number = number};
    json_array_foreach (lanes, index, json) {
        dtf_lane *lane = &plan->lanes[dtf_json_int_at(json, "lane")];
        if (lane->graph)
            return dtf_invalid("lane %d is given twice", lane->number);
        DTF_TRY(plan_lane(lane, json));
    }
    return plan->lane_count ? DTF_OK : dtf_invalid("it has no lanes");
}

dtf_status dtf_plan_routine(dtf_executor *executor, json_t *routine) {
    static const char *const paces[] = {"lockstep", "free", "quorum", NULL};
    const char *name = dtf_json_string_at(routine, "name");
    int id = dtf_routine_id(name), pace = 0;
    if (id < 0 || executor->plans[id])
        return dtf_invalid("routine \"%s\" is unknown, or given twice", name);
    DTF_TRY_IN(dtf_parse_choice(json_object_get(routine, "pacing"), paces, &pace), "\"pacing\"");
    DTF_TRY(dtf_peer_open(executor, dtf_json_int_at(routine, "leader")));

    json_t *bound = json_object_get(routine, "max_staleness"), *counter = json_object_get(routine, "counter");
    dtf_plan *plan = executor->plans[id] = DTF_ARENA_ARRAY(&executor->arena, dtf_plan, 1);
    plan->executor = executor;
    plan->id = id;
    plan->leader = (int)dtf_json_int_at(routine, "leader");
    plan->pace = (dtf_pace)pace;
    plan->max_staleness = json_is_integer(bound) ? json_integer_value(bound) : -1;
    if (json_is_string(counter))
        plan->container = executor->setting.find_container(executor->setting.context, json_string_value(counter));
    return dtf_context(plan_lanes(plan, json_object_get(routine, "lanes")), "routine \"%s\"", name);
}

static void free_state(dtf_plan_node *node) {
    void (*release)(void *) = node->kernel->release ? node->kernel->release : free;
    if (!node->device.gpu)
        release(node->call.state);
    else if (!node->device.gpu->stuck)
        DTF_WITH_GPU(node->device.gpu, release(node->call.state));
}

static void free_lane(dtf_lane *lane) {
    for (int i = 0; i < lane->node_count; i++) {
        dtf_plan_node *node = &lane->nodes[i];
        if (node->call.state)
            free_state(node);
        dtf_status_free(node->outcome);
        free(node->followers.items);
    }
    free(lane->roots.items);
    free(lane->roots_again.items);
    free(lane->tickets.items);
    free(lane->followers.items);
    dtf_graph_free(lane->graph);
}

void dtf_plan_free(dtf_plan *plan) {
    if (!plan)
        return;
    for (int i = 0; plan->lanes && i < plan->lane_count; i++)
        free_lane(&plan->lanes[i]);
    free(plan->receivers.items);
    free(plan->held_reports.items);
}
