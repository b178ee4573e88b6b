// The placement document: where everything is and why, and what that costs each task.
#include "lower/emit.h"

typedef struct {
    int64_t live, peak;     // bytes of the values in flight
    int64_t sent, received; // in each iteration
} lane_cost;

static const char *device_name(const dtf_program *program, int device) {
    return program->topology->devices.items[device].name;
}

static json_t *entry(const dtf_program *program, const char *name, const dtf_node *node, int device, const char *why,
                     const char *kind, json_t *inputs) {
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:o}", "name", name, "op", node->op->name, "device",
                     device_name(program, device), "why", why, "kind", kind, "label", dtf_node_label(node), "inputs",
                     inputs);
}

static void add_variable(const dtf_program *program, const dtf_placed_variable *variable, json_t *nodes) {
    for (int i = 0, copies = 0; i < variable->part_count; i++) {
        const dtf_variable_part *part = &variable->parts[i];
        if (variable->mirrored && !program->tasks[dtf_task_of(program, part->device)].stored.count)
            continue;
        bool later = variable->mirrored && copies++;
        DTF_AUTO_FREE char *name = later ? dtf_format("replica_%d/%s", copies - 1, part->name) : dtf_strdup(part->name);
        json_array_append_new(nodes, entry(program, name, variable->node, part->device, part->why,
                                           later ? "replica" : "variable", json_array()));
    }
}

// A variable stands for its parts, and a bare number for nothing.
static void add_user_input(const dtf_program *program, const dtf_node *input, json_t *names) {
    const dtf_placed_variable *variable = dtf_placement_variable(&program->placement, input);
    for (int piece = 0; variable && piece < dtf_piece_count(variable); piece++)
        json_array_append_new(names, json_string(variable->parts[piece].name));
    if (!variable && !input->origin)
        json_array_append_new(names, json_string(input->name));
}

// All the file's nodes, also those that this routine does not run.
static void add_user_nodes(const dtf_program *program, json_t *nodes) {
    const dtf_placement *placement = &program->placement;
    int worker = 0;
    while (worker < placement->worker_count && !program->tasks[placement->workers[worker].task].takes_part)
        worker++;
    int home = placement->workers[placement->as_written ? 0 : worker % placement->worker_count].first_device;
    DTF_EACH (each, &program->job->graph->nodes) {
        const dtf_node *node = *each;
        const dtf_placed_variable *variable = dtf_placement_variable(placement, node);
        if (variable)
            add_variable(program, variable, nodes);
        if (variable || node->origin)
            continue;
        json_t *inputs = json_array();
        for (int i = 0; i < node->input_count; i++)
            add_user_input(program, node->inputs[i].node, inputs);
        for (int i = 0; i < node->after_count; i++)
            add_user_input(program, node->after[i], inputs);
        json_array_append_new(nodes, entry(program, node->name, node, dtf_placement_device(placement, node, home),
                                           dtf_placement_why(placement, node), "user", inputs));
    }
}

static void add_made_nodes(const dtf_program *program, const dtf_routine *routine, json_t *nodes) {
    static const char *const kinds[] = {
        [DTF_NODE_RUNTIME] = "runtime", [DTF_NODE_REPLICA] = "replica", [DTF_NODE_GRADIENT] = "gradient"};
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each;
        dtf_node_kind kind = routine->notes[node->id].kind;
        if (kind == DTF_NODE_USER)
            continue;
        json_t *inputs = json_array();
        for (int i = 0; i < node->input_count; i++)
            json_array_append_new(inputs, json_string(node->inputs[i].node->name));
        for (int i = 0; i < node->after_count; i++)
            json_array_append_new(inputs, json_string(node->after[i]->name));
        if (node->id > 0 && routine->notes[node->id - 1].carries.node) // a Recv comes right after its Send
            json_array_append_new(inputs, json_string(each[-1]->name));
        const char *why = kind == DTF_NODE_REPLICA    ? dtf_placement_why(&program->placement, node->origin)
                          : kind == DTF_NODE_GRADIENT ? "with its forward node"
                                                      : "where its work is";
        json_array_append_new(nodes, entry(program, node->name, node, node->device, why, kinds[kind], inputs));
    }
}

static int64_t bytes_sent_by(const dtf_node *send) {
    return send->input_count ? dtf_spec_bytes(dtf_input_spec(send, 0)) : 0;
}

static json_t *edges_json(const dtf_program *program, const dtf_routine *routine) {
    json_t *edges = json_array();
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node_notes *notes = &routine->notes[(*each)->id];
        const dtf_node *source = notes->carries.node;
        if (!source)
            continue;
        json_array_append_new(edges,
                              json_pack("{s:s, s:s, s:s, s:s, s:I, s:b}", "from", device_name(program, (*each)->device),
                                        "to", device_name(program, notes->destination), "tensor",
                                        dtf_node_is(source, "ReadVariable") ? dtf_node_label(source) : source->name,
                                        "what", routine->notes[source->id].what, "bytes",
                                        (json_int_t)bytes_sent_by(*each), "once", notes->once));
    }
    return edges;
}

static int64_t bytes_made_by(const dtf_node *node) {
    int64_t bytes = 0;
    for (int i = 0; i < node->output_count; i++)
        bytes += dtf_spec_bytes(&node->outputs[i]);
    return dtf_is_alias(node) || dtf_node_is(node, "ReadVariable") ? 0 : bytes;
}

static lane_cost *cost_of(const dtf_program *program, const dtf_routine *routine, lane_cost *costs, int device,
                          int lane) {
    return &costs[(size_t)dtf_task_of(program, device) * (size_t)routine->lane_count + (size_t)lane];
}

// Walks the nodes in their order, and frees each one's outputs after their last use. By task, and then by lane.
static lane_cost *measure_costs(const dtf_program *program, const dtf_routine *routine) {
    size_t count = routine->graph->nodes.count;
    dtf_node *const *nodes = routine->graph->nodes.items;
    DTF_AUTO_FREE size_t *last_use = DTF_NEW_ARRAY(size_t, count);
    DTF_AUTO_FREE int64_t *freed = DTF_NEW_ARRAY(int64_t, count);
    for (size_t id = count; id-- > 0;) {
        last_use[id] = DTF_MAX(last_use[id], id);
        size_t until = nodes[id]->output_count && !bytes_made_by(nodes[id]) ? last_use[id] : id;
        for (int i = 0; i < nodes[id]->input_count; i++)
            last_use[nodes[id]->inputs[i].node->id] = DTF_MAX(last_use[nodes[id]->inputs[i].node->id], until);
    }
    lane_cost *costs = DTF_NEW_ARRAY(lane_cost, (size_t)program->task_count * (size_t)routine->lane_count);
    for (size_t id = 0; id < count; id++) {
        const dtf_node *node = nodes[id];
        const dtf_node_notes *notes = &routine->notes[id];
        lane_cost *cost = cost_of(program, routine, costs, node->device, node->lane);
        cost->live += bytes_made_by(node);
        cost->peak = DTF_MAX(cost->peak, cost->live);
        freed[last_use[id]] += notes->once ? 0 : bytes_made_by(node);
        cost->live -= freed[id];
        lane_cost *peer = notes->carries.node ? cost_of(program, routine, costs, notes->destination, node->lane) : cost;
        if (peer != cost && !notes->once) {
            cost->sent += bytes_sent_by(node);
            peer->received += bytes_sent_by(node);
        }
    }
    return costs;
}

static json_t *task_json(const dtf_program *program, const dtf_routine *routine, int task, const lane_cost *lanes) {
    int64_t stored[DTF_STORED_RESULT + 1] = {0}, memory = 0, sent = 0, received = 0, busy_lanes = 0;
    DTF_EACH (tensor, &program->tasks[task].stored) {
        stored[tensor->role] += dtf_spec_bytes(&tensor->spec);
        memory += dtf_spec_bytes(&tensor->spec);
    }
    for (int lane = 0; lane < routine->lane_count; lane++) {
        memory += lanes[lane].peak;
        sent += lanes[lane].sent;
        received += lanes[lane].received;
        busy_lanes += lanes[lane].sent || lanes[lane].received;
    }
    // Where lanes run freely, a step is one iteration of one of them.
    int64_t steps = routine->pacing == DTF_PACING_FREE ? DTF_MAX(busy_lanes, 1) : 1;
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:I}", "name", program->topology->tasks.items[task].name,
                     "variable_bytes", (json_int_t)stored[DTF_STORED_VARIABLE], "slot_bytes",
                     (json_int_t)stored[DTF_STORED_SLOT], "memory_bytes", (json_int_t)memory, "bytes_per_step",
                     (json_int_t)(sent / steps), "bytes_received_per_step", (json_int_t)(received / steps));
}

json_t *dtf_program_describe(const dtf_program *program) {
    const dtf_routine *routine = program->routines.items;
    json_t *nodes = json_array(), *tasks = json_array(), *warnings = json_array();
    add_user_nodes(program, nodes);
    add_made_nodes(program, routine, nodes);
    DTF_AUTO_FREE lane_cost *costs = measure_costs(program, routine);
    for (int task = 0; task < program->task_count; task++)
        json_array_append_new(
            tasks, task_json(program, routine, task, cost_of(program, routine, costs, dtf_host_of(program, task), 0)));
    DTF_EACH (warning, &program->warnings)
        json_array_append_new(warnings, json_string(*warning));
    return json_pack("{s:s, s:s, s:I, s:o, s:o, s:o, s:o}", "mode", dtf_mode_names[program->mode], "action",
                     dtf_action_names[program->action], "replicas", (json_int_t)program->replicas, "warnings", warnings,
                     "nodes", nodes, "edges", edges_json(program, routine), "tasks", tasks);
}
