// One task's share of a program, in the form in which it is registered.
#include "lower/simplify.h"

static json_t *stored_json(const dtf_program *program, const dtf_stored *stored) {
    return json_pack("{s:s, s:s, s:i, s:o, s:s, s:s, s:s, s:s, s:o, s:I, s:O*, s:I}", "key", stored->key, "container",
                     stored->container, "device", stored->device - dtf_host_of(program, stored->task), "spec",
                     dtf_spec_to_json(&stored->spec), "role", dtf_stored_role_names[stored->role], "name", stored->name,
                     "variable", stored->variable, "slot", stored->slot, "whole", dtf_spec_to_json(&stored->whole),
                     "first_row", (json_int_t)stored->first_row, "init", stored->init, "init_key",
                     (json_int_t)stored->init_key);
}

// `places` holds each earlier node's index in its lane.
static json_t *node_json(const dtf_routine *routine, const dtf_node *node, const dtf_simplified *simplified,
                         const int *places, int first_device) {
    const dtf_simplified *own = &simplified[node->id];
    const dtf_output *values = own->steps ? own->inputs.items : node->inputs;
    json_t *inputs = json_array(), *after = json_array();
    for (int i = 0; i < (own->steps ? (int)own->inputs.count : node->input_count); i++)
        json_array_append_new(
            inputs, json_pack("[i, i]", places[dtf_stand_in(simplified, values[i].node)->id], values[i].port));
    for (int i = 0; i < node->after_count; i++)
        json_array_append_new(after, json_integer(places[dtf_stand_in(simplified, node->after[i])->id]));
    json_t *attrs = own->steps    ? json_pack("{s:O}", "steps", own->steps)
                    : node->attrs ? json_incref(node->attrs)
                                  : json_object();
    return json_pack("{s:s, s:s, s:o, s:o, s:o, s:i, s:s, s:o*}", "name", node->name, "op",
                     own->steps ? "Fused" : node->op->name, "attrs", attrs, "inputs", inputs, "after", after, "device",
                     node->device - first_device, "label", dtf_node_label(node), "once",
                     routine->notes[node->id].once ? json_true() : NULL);
}

static json_t *followers_json(const bool *present, int task_count, int leader) {
    json_t *followers = json_array();
    for (int task = 0; task < task_count; task++)
        if (present[task] && task != leader)
            json_array_append_new(followers, json_integer(task));
    return followers;
}

static json_t *lanes_json(const dtf_program *program, const dtf_routine *routine, int self) {
    size_t task_count = (size_t)program->task_count;
    DTF_AUTO_FREE bool *present = DTF_NEW_ARRAY(bool, (size_t)routine->lane_count *task_count);
    DTF_AUTO_FREE int *places = DTF_NEW_ARRAY(int, routine->graph->nodes.count);
    json_auto_t *nodes_by_lane = json_array();
    for (int lane = 0; lane < routine->lane_count; lane++)
        json_array_append_new(nodes_by_lane, json_array());
    dtf_simplified *simplified = dtf_simplify(program, routine, self);
    DTF_EACH (each, &routine->graph->nodes) {
        const dtf_node *node = *each;
        int task = dtf_task_of(program, node->device);
        present[(size_t)node->lane * task_count + (size_t)task] = true;
        if (task != self || simplified[node->id].stand_in != node)
            continue;
        json_t *nodes = json_array_get(nodes_by_lane, (size_t)node->lane);
        places[node->id] = (int)json_array_size(nodes);
        json_array_append_new(nodes, node_json(routine, node, simplified, places, dtf_host_of(program, self)));
    }
    dtf_simplified_free(simplified, routine);
    json_t *lanes = json_array(), *nodes;
    size_t lane;
    json_array_foreach (nodes_by_lane, lane, nodes) {
        json_t *followers =
            self == routine->leader ? followers_json(&present[lane * task_count], program->task_count, self) : NULL;
        if (followers || json_array_size(nodes))
            json_array_append_new(
                lanes, json_pack("{s:i, s:o*, s:O}", "lane", (int)lane, "followers", followers, "nodes", nodes));
    }
    return lanes;
}

static json_t *routines_json(const dtf_program *program, int self) {
    json_t *routines = json_array();
    DTF_EACH (routine, &program->routines) {
        json_auto_t *lanes = lanes_json(program, routine, self);
        if (!json_array_size(lanes))
            continue;
        bool trains = routine->action == DTF_ACTION_TRAIN;
        int64_t staleness = program->job->train.max_staleness;
        bool bounded = trains && routine->pacing == DTF_PACING_FREE && staleness != DTF_NOT_GIVEN;
        json_array_append_new(routines,
                              json_pack("{s:s, s:i, s:s, s:o*, s:s*, s:O}", "name", dtf_action_names[routine->action],
                                        "leader", routine->leader, "pacing", dtf_pacing_names[routine->pacing],
                                        "max_staleness", bounded ? json_integer(staleness) : NULL, "counter",
                                        trains ? program->counter : NULL, "lanes", lanes));
    }
    return routines;
}

json_t *dtf_partition(const dtf_program *program, int task) {
    const dtf_topology *topology = program->topology;
    json_t *tasks = json_array(), *devices = json_array(), *stored = json_array();
    DTF_EACH (info, &topology->tasks)
        json_array_append_new(tasks, json_pack("{s:s, s:s}", "name", info->name, "address", info->address));
    DTF_EACH (device, &topology->devices)
        if (device->task == task)
            json_array_append_new(
                devices, json_pack("{s:s, s:i}", "type", dtf_device_type_names[device->type], "index", device->index));
    DTF_EACH (tensor, &program->tasks[task].stored)
        json_array_append_new(stored, stored_json(program, tensor));
    return json_pack("{s:i, s:o, s:o, s:o, s:o}", "self", task, "tasks", tasks, "devices", devices, "stored", stored,
                     "routines", routines_json(program, task));
}
