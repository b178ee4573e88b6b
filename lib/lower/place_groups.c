// Joins the nodes that must share a device, and merges what they ask for.
#include "lower/place_state.h"

static dtf_node *assigned_variable(const dtf_node *node) {
    return dtf_node_is(node, "Assign") || dtf_node_is(node, "AssignAdd") ? node->inputs[0].node : NULL;
}

static const char *device_asked(const dtf_node *node) {
    return node->written ? node->written->device : NULL;
}

static const char *partner_named(const dtf_node *node) {
    return node->written ? node->written->colocate_with : NULL;
}

static dtf_node *partner(const dtf_graph *graph, const dtf_node *node) {
    return partner_named(node) ? dtf_graph_find(graph, partner_named(node)) : NULL;
}

// The nodes whose constraints count: variables, what the run needs, and what any of these is colocated with.
static void mark_used(const dtf_place_state *state, const bool *needed, bool *used) {
    const dtf_graph *graph = state->job->graph;
    DTF_EACH (each, &graph->nodes) {
        const dtf_node *node = dtf_node_origin(*each);
        if (needed[(*each)->id] || state->variable_of[node->id])
            for (; node && !used[node->id]; node = partner(graph, node))
                used[node->id] = true;
    }
}

static int find_root(int *parents, int id) {
    while (parents[id] != id)
        id = parents[id] = parents[parents[id]];
    return id;
}

static void join(int *parents, const dtf_node *a, const dtf_node *b) {
    if (!b)
        return;
    int first = find_root(parents, a->id), second = find_root(parents, b->id);
    parents[DTF_MAX(first, second)] = DTF_MIN(first, second);
}

static void form_groups(dtf_place_state *state, const bool *used) {
    const dtf_graph *graph = state->job->graph;
    DTF_AUTO_FREE int *parents = DTF_NEW_ARRAY(int, state->node_count);
    for (int id = 0; id < state->node_count; id++)
        parents[id] = id;
    DTF_EACH (each, &graph->nodes) {
        const dtf_node *node = *each;
        join(parents, node, assigned_variable(node));
        // An assignment that does not run must not draw its variable anywhere.
        if (used[node->id] || !assigned_variable(node))
            join(parents, node, partner(graph, node));
    }
    for (int id = 0; id < state->node_count; id++) {
        const dtf_node *node = graph->nodes.items[id];
        dtf_place_group **group = &state->group_of[find_root(parents, id)];
        if (!*group && (device_asked(node) || state->variable_of[id])) {
            *group = DTF_ARENA_ARRAY(&state->arena, dtf_place_group, 1);
            DTF_PUSH(&state->groups, *group);
        }
    }
    for (int id = 0; id < state->node_count; id++) {
        dtf_place_group *group = state->group_of[id] = state->group_of[find_root(parents, id)];
        if (group && used[id]) {
            group->used = true;
            group->colocated |= partner_named(graph->nodes.items[id]) != NULL;
        }
    }
}

static dtf_device_name request_of(const dtf_node *node) {
    dtf_device_name name = {0};
    if (device_asked(node))
        dtf_status_free(dtf_device_name_parse(device_asked(node), &name)); // it passed when the job was parsed
    return name;
}

static dtf_status conflict(const dtf_place_state *state, const dtf_node *node, const bool *used) {
    const dtf_place_group *group = state->group_of[node->id];
    const dtf_node *rival = group->asker;
    dtf_device_name wanted = request_of(node);
    for (int id = state->node_count; id-- > 0;) {
        const dtf_node *other = state->job->graph->nodes.items[id];
        dtf_device_name asked = request_of(other);
        if (used[id] && state->group_of[id] == group && !dtf_device_name_matches(&asked, &wanted))
            rival = other;
    }
    return dtf_invalid("node \"%s\" (%s) asks for device \"%s\" and node \"%s\" (%s) for \"%s\", but %s; with "
                       "config.allow_soft_placement, one of them gives way",
                       node->name, dtf_node_op_name(node), device_asked(node), rival->name, dtf_node_op_name(rival),
                       device_asked(rival),
                       group->colocated ? "colocate_with puts them on one device"
                                        : "an assignment runs where its variable is");
}

static dtf_status add_request(const dtf_place_state *state, const dtf_node *node, const bool *used) {
    dtf_place_group *group = state->group_of[node->id];
    if (!device_asked(node) || (group->used && !used[node->id]))
        return DTF_OK;
    dtf_device_name wanted = request_of(node);
    if (!dtf_device_name_matches(&group->want, &wanted)) {
        group->relaxed = true;
        return group->used && !state->job->config.allow_soft_placement ? conflict(state, node, used) : DTF_OK;
    }
    group->want = dtf_device_name_merge(&group->want, &wanted);
    if (!group->asker)
        group->asker = node;
    return DTF_OK;
}

dtf_status dtf_place_make_groups(dtf_place_state *state, const bool *needed) {
    DTF_AUTO_FREE bool *used = DTF_NEW_ARRAY(bool, state->node_count);
    mark_used(state, needed, used);
    form_groups(state, used);
    // Variables ask first, so that it is never a variable that gives way to an op.
    DTF_EACH (variable, &state->job->variables) {
        dtf_place_group *group = state->group_of[(*variable)->id];
        if (!group->leader || (partner_named(group->leader->node) && !partner_named(*variable)))
            group->leader = state->variable_of[(*variable)->id];
        DTF_TRY(add_request(state, *variable, used));
    }
    DTF_EACH (node, &state->job->graph->nodes)
        if (!state->variable_of[(*node)->id])
            DTF_TRY(add_request(state, *node, used));
    return DTF_OK;
}

dtf_place_group *dtf_place_group_of(const dtf_place_state *state, const dtf_node *node) {
    return dtf_node_origin(node)->written ? state->group_of[dtf_node_origin(node)->id] : NULL;
}
