#include "lower/bounds.h"

static void tighten(const dtf_selection *selection, dtf_value_bound *bounds, dtf_output value, dtf_value_bound bound) {
    dtf_value_bound *own = &bounds[value.node->id];
    if (value.port != 0 || dtf_selection_feed_of(selection, value) >= 0)
        return;
    // On a tie the earlier node is named, which is a loss and not its gradient.
    if (!own->node || bound.most < own->most || (bound.most == own->most && bound.truncated <= own->truncated))
        *own = bound;
}

// Any number makes a good bool, and one that is cut to a byte fits any bound that all bytes fit.
static bool cast_keeps_faults(dtf_dtype to, dtf_value_bound bound) {
    return to != DTF_BOOL && (to != DTF_UINT8 || bound.most < UINT8_MAX);
}

static void pass_to_inputs(const dtf_selection *selection, dtf_value_bound *bounds, const dtf_node *node) {
    dtf_value_bound bound = bounds[node->id];
    if (node->op->flags & DTF_OP_ALIAS) {
        tighten(selection, bounds, node->inputs[0], bound);
    } else if (node->op->flags & DTF_OP_REARRANGES) {
        for (int i = 0; i < node->input_count; i++)
            tighten(selection, bounds, node->inputs[i], bound);
    } else if (dtf_node_is(node, "Cast") && cast_keeps_faults(node->outputs[0].dtype, bound)) {
        bound.truncated |= node->outputs[0].dtype != DTF_FLOAT32;
        tighten(selection, bounds, node->inputs[0], bound);
    }
}

dtf_value_bound *dtf_find_bounds(const dtf_selection *selection) {
    const dtf_nodes *nodes = &selection->graph->nodes;
    dtf_value_bound *bounds = DTF_NEW_ARRAY(dtf_value_bound, nodes->count);
    for (size_t id = nodes->count; id-- > 0;) {
        const dtf_node *node = nodes->items[id];
        if (!selection->used[id])
            continue;
        if (bounds[id].node)
            pass_to_inputs(selection, bounds, node);
        if (!node->op->bound)
            continue;
        DTF_CLEANUP(dtf_inference_free) dtf_inference inference = dtf_node_inference(node);
        for (int i = 0; i < node->input_count; i++) {
            dtf_value_bound bound = {.node = dtf_node_label(node)};
            if (node->op->bound(&inference, i, &bound.most))
                tighten(selection, bounds, node->inputs[i], bound);
        }
    }
    return bounds;
}
