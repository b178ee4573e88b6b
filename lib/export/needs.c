#include "export/needs.h"

#include <math.h>

#include "ops/source.h"

// --- Scalars

static double constant_value(const dtf_const_params *params) {
    switch (params->spec.dtype) {
    case DTF_FLOAT32:
        return *(const float *)params->data;
    case DTF_INT32:
        return *(const int32_t *)params->data;
    case DTF_INT64: {
        double value = (double)*(const int64_t *)params->data;
        return fabs(value) < 0x1p53 ? value : NAN;
    }
    case DTF_STRING:
        return NAN;
    default:
        return *(const uint8_t *)params->data;
    }
}

// Only as much arithmetic as a condition on Training takes.
static double known_value(const dtf_needs *needs, const dtf_node *node) {
    if (node->output_count != 1 || node->outputs->shape.rank)
        return NAN;
    if (dtf_node_is(node, "Const"))
        return constant_value(node->params);
    if (node->input_count == 0)
        return dtf_node_is(node, "Training") ? 0 : NAN;
    double x = needs->known[node->inputs[0].node->id], y = needs->known[node->inputs[node->input_count - 1].node->id];
    int branch = dtf_needs_branch(needs, node);
    if (branch)
        return needs->known[node->inputs[branch].node->id];
    if (isnan(x) || isnan(y))
        return NAN;
    if (dtf_node_is(node, "Identity") || dtf_node_is(node, "StopGradient"))
        return x;
    if (dtf_node_is(node, "Cast"))
        return node->outputs->dtype == DTF_BOOL ? x != 0 : x == 0 || x == 1 ? x : NAN;
    if (dtf_node_is(node, "Equal"))
        return x == y;
    if (dtf_node_is(node, "Greater"))
        return x > y;
    return dtf_node_is(node, "Less") ? x < y : NAN;
}

int dtf_needs_branch(const dtf_needs *needs, const dtf_node *node) {
    double condition = dtf_node_is(node, "Select") ? needs->known[node->inputs[0].node->id] : NAN;
    return isnan(condition) ? 0 : condition != 0 ? 1 : 2;
}

// --- Assignments. They run in the graph's order, and any other node sees the last one that it comes after.

static bool assigns(const dtf_node *node, const dtf_node *variable) {
    return node->op->flags & DTF_OP_MUTATES && node->inputs[0].node == variable;
}

static dtf_node *later(dtf_node *a, dtf_node *b) {
    return !a || (b && b->id > a->id) ? b : a;
}

// `last` is scratch: for each node, the last assignment among itself and its ancestors.
static void find_views(dtf_needs *needs, const dtf_graph *graph, const bool *runs, const dtf_node *variable,
                       int last_reader, dtf_node **last, dtf_arena *arena) {
    dtf_node *previous = NULL;
    for (int id = variable->id; id <= last_reader; id++) {
        dtf_node *node = graph->nodes.items[id], *seen = NULL;
        if (!runs[id])
            continue;
        for (int i = 0; i < node->input_count; i++)
            seen = later(seen, last[node->inputs[i].node->id]);
        for (int i = 0; i < node->after_count; i++)
            seen = later(seen, last[node->after[i]->id]);
        for (int i = 0; i < node->input_count; i++) {
            if (node->inputs[i].node != variable)
                continue;
            if (!needs->views[id])
                needs->views[id] = DTF_ARENA_ARRAY(arena, dtf_node *, node->input_count);
            needs->views[id][i] = i == 0 && assigns(node, variable) ? previous : seen;
        }
        last[id] = assigns(node, variable) ? previous = node : seen;
    }
    for (int id = variable->id; id <= last_reader; id++)
        last[id] = NULL;
}

static void order_reads(dtf_needs *needs, const dtf_graph *graph, const dtf_export_outputs *outputs, dtf_arena *arena) {
    size_t count = graph->nodes.count;
    DTF_AUTO_FREE bool *runs = DTF_NEW_ARRAY(bool, count);
    DTF_AUTO_FREE int *last_reader = DTF_NEW_ARRAY(int, count);
    DTF_AUTO_FREE dtf_node **last = DTF_NEW_ARRAY(dtf_node *, count);
    DTF_EACH (output, &outputs->list)
        runs[output->output.node->id] = true;
    dtf_graph_mark_needed(graph, runs);
    DTF_EACH (node, &graph->nodes) {
        for (int i = 0; runs[(*node)->id] && i < (*node)->input_count; i++) {
            const dtf_node *input = (*node)->inputs[i].node;
            last_reader[input->id] = (*node)->id;
            needs->assigned[input->id] |= assigns(*node, input);
        }
    }
    DTF_EACH (node, &graph->nodes)
        if (needs->assigned[(*node)->id])
            find_views(needs, graph, runs, *node, last_reader[(*node)->id], last, arena);
}

dtf_output dtf_needs_input(const dtf_needs *needs, const dtf_node *node, int input) {
    dtf_node *const *views = needs->views[node->id];
    return views && views[input] ? (dtf_output){views[input], 0} : node->inputs[input];
}

// --- Marking

static bool follows_from_inputs(const dtf_needs *needs, const dtf_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!dtf_dim_is_exact(shape->dims[axis]))
            return false;
        for (int name = 1; shape->dims[axis] < 0 && name <= DTF_MAX_DIM_NAMES; name++)
            if (dtf_dim_degree(shape->dims[axis], name) && !needs->sizes[name].placeholder)
                return false;
    }
    return true;
}

static void mark_inputs(dtf_needs *needs, const dtf_node *node, bool for_shapes) {
    int branch = dtf_needs_branch(needs, node);
    if (branch && dtf_shape_equal(&dtf_input_spec(node, branch)->shape, &node->outputs->shape)) {
        needs->needed[dtf_needs_input(needs, node, branch).node->id] = true;
        return;
    }
    int exported_inputs = dtf_node_is(node, "CheckBags") ? 1 : node->input_count; // an export does not check
    for (int i = 0; i < exported_inputs; i++) {
        bool only_shape = branch ? i != branch : dtf_input_in_mask(node->op->shape_only, i);
        if (!only_shape || (for_shapes && !follows_from_inputs(needs, &dtf_input_spec(node, i)->shape)))
            needs->needed[dtf_needs_input(needs, node, i).node->id] = true;
    }
}

static void mark(dtf_needs *needs, const dtf_graph *graph, bool for_shapes) {
    for (size_t id = graph->nodes.count; id-- > 0;)
        if (needs->needed[id] && isnan(needs->known[id]))
            mark_inputs(needs, graph->nodes.items[id], for_shapes);
}

static void offer_sizes(dtf_needs *needs, dtf_node *placeholder) {
    const dtf_shape *shape = &placeholder->outputs->shape;
    for (int axis = 0; axis < shape->rank; axis++) {
        for (int name = 1; name <= DTF_MAX_DIM_NAMES; name++) {
            if (shape->dims[axis] == dtf_dim_named(name) && !needs->sizes[name].placeholder) {
                needs->sizes[name].placeholder = placeholder;
                needs->sizes[name].axis = axis;
            }
        }
    }
}

static bool pads_in(const dtf_job_split *split, const dtf_node *placeholder) {
    DTF_EACH (each, split)
        if (each->placeholder == placeholder && json_object_get(each->source, "pad"))
            return true;
    return false;
}

static bool may_be_padded(const dtf_job *job, const dtf_node *placeholder) {
    const dtf_shape *shape = &placeholder->outputs->shape;
    for (int axis = 1; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0)
            return true;
    return pads_in(&job->data.train, placeholder) || pads_in(&job->data.eval, placeholder);
}

static void name_masks(dtf_needs *needs, const dtf_job *job, dtf_arena *arena) {
    needs->masks = DTF_ARENA_ARRAY(arena, dtf_mask_input, job->graph->nodes.count);
    DTF_EACH (node, &job->graph->nodes) {
        if (!needs->needed[(*node)->id] || !dtf_node_is(*node, "ListMask"))
            continue;
        const dtf_node *placeholder = (*node)->inputs[0].node;
        if (needs->masks[placeholder->id].name || !may_be_padded(job, placeholder))
            continue;
        const char *name = dtf_arena_format(arena, "%s/mask", placeholder->name);
        while (dtf_graph_find(job->graph, name))
            name = dtf_arena_format(arena, "%s_", name);
        needs->masks[placeholder->id] = (dtf_mask_input){name, *node};
    }
}

dtf_needs dtf_needs_find(const dtf_job *job, const dtf_export_outputs *outputs, dtf_arena *arena) {
    const dtf_graph *graph = job->graph;
    size_t count = graph->nodes.count;
    dtf_needs needs = {.needed = DTF_ARENA_ARRAY(arena, bool, count),
                       .known = DTF_ARENA_ARRAY(arena, double, count),
                       .assigned = DTF_ARENA_ARRAY(arena, bool, count),
                       .views = DTF_ARENA_ARRAY(arena, dtf_node **, count)};
    DTF_EACH (node, &graph->nodes)
        needs.known[(*node)->id] = known_value(&needs, *node);
    order_reads(&needs, graph, outputs, arena);
    DTF_EACH (output, &outputs->list)
        needs.needed[output->output.node->id] = true;
    mark(&needs, graph, false);
    DTF_EACH (node, &graph->nodes)
        if (needs.needed[(*node)->id] && dtf_node_is(*node, "Placeholder"))
            offer_sizes(&needs, *node);
    mark(&needs, graph, true);
    name_masks(&needs, job, arena);
    return needs;
}
