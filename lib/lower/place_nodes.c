#include "lower/place_nodes.h"

#include "lower/place_state.h"
#include "ops/variable.h"

const dtf_placed_variable *dtf_placement_variable(const dtf_placement *placement, const dtf_node *node) {
    return dtf_is_variable(node) ? placement->state->variable_of[dtf_node_origin(node)->id] : NULL;
}

static int requested_device(const dtf_placement *placement, const dtf_node *node, int replica_device) {
    const dtf_place_state *state = placement->state;
    const dtf_place_group *group = dtf_place_group_of(state, node);
    if (!group)
        return replica_device;
    int replica_task = state->topology->devices.items[replica_device].task;
    if (!group->leader)
        return dtf_place_pick(state, group, group->task == DTF_NO_INDEX ? replica_task : group->task, replica_device);
    bool is_tied = dtf_is_variable(node) || node->op->flags & DTF_OP_MUTATES;
    const dtf_placed_variable *own =
        is_tied ? dtf_placement_variable(placement, node->input_count ? node->inputs[0].node : node) : NULL;
    // Variables of one group are apart only if a container already held them so.
    const dtf_placed_variable *variable = own && state->group_of[own->node->id] == group ? own : group->leader;
    return variable->mirrored ? dtf_place_pick(state, group, replica_task, DTF_NO_INDEX) : variable->parts[0].device;
}

static bool needs_host_memory(const dtf_node *node) {
    bool found = dtf_node_is(node, "Placeholder") || node->op->flags & DTF_OP_HOST;
    for (int i = 0; i < node->output_count; i++)
        found |= node->outputs[i].dtype == DTF_STRING;
    for (int i = 0; i < node->input_count; i++)
        found |= dtf_input_spec(node, i)->dtype == DTF_STRING;
    return found;
}

int dtf_placement_device(const dtf_placement *placement, const dtf_node *node, int replica_device) {
    const dtf_topology *topology = placement->state->topology;
    int device = requested_device(placement, node, replica_device);
    const dtf_device_info *info = &topology->devices.items[device];
    return info->type == DTF_GPU && needs_host_memory(node) ? topology->tasks.items[info->task].first_device : device;
}

bool dtf_placement_follows_replica(const dtf_placement *placement, const dtf_node *node) {
    const dtf_place_group *group = dtf_place_group_of(placement->state, node);
    return !group || (group->leader ? group->leader->mirrored : group->task == DTF_NO_INDEX);
}

const char *dtf_placement_why(const dtf_placement *placement, const dtf_node *node) {
    const dtf_placed_variable *variable = dtf_placement_variable(placement, node);
    const dtf_place_group *group = dtf_place_group_of(placement->state, node);
    if (variable)
        return variable->parts[0].why;
    if (!group)
        return "the replica's device";
    if (node->origin)
        return "with the node that it serves";
    if (group->leader)
        return "with its variable";
    if (group->relaxed)
        return "soft placement: its constraint cannot be met";
    return node->written->device && !node->written->colocate_with ? "its device" : "colocated";
}
