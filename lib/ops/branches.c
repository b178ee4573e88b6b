#include "ops/branches.h"

#include "ops/variable.h"

bool dtf_is_choice_by_mode(const dtf_node *node) {
    return dtf_node_is(node, "Select") && dtf_node_is(node->inputs[0].node, "Training") && !node->after_count &&
           dtf_shape_equal(&dtf_input_spec(node, 1)->shape, &dtf_input_spec(node, 2)->shape);
}

static bool changes_variable(const dtf_node *node) {
    bool changes = node->op->flags & DTF_OP_MUTATES;
    for (int i = 0; node->op->increment_for && i < node->input_count; i++)
        changes |= node->op->increment_for(node->params, i) >= 0 && dtf_is_variable(node->inputs[i].node);
    return changes;
}

uint8_t *dtf_find_branches(const dtf_graph *graph, bool training) {
    uint8_t *branches = DTF_NEW_ARRAY(uint8_t, graph->nodes.count + 1), live = training ? 1 : 2;
    DTF_AUTO_FREE bool *has_effect = DTF_NEW_ARRAY(bool, graph->nodes.count + 1);
    DTF_EACH (each, &graph->nodes) {
        const dtf_node *node = *each;
        has_effect[node->id] = changes_variable(node);
        for (int i = 0; i < node->input_count + node->after_count; i++)
            has_effect[node->id] |=
                has_effect[(i < node->input_count ? node->inputs[i].node : node->after[i - node->input_count])->id];
        if (dtf_is_choice_by_mode(node) && !has_effect[node->inputs[3 - live].node->id])
            branches[node->id] = live;
    }
    return branches;
}

void dtf_mark_needed_in_mode(const dtf_graph *graph, bool training, bool *marks) {
    DTF_AUTO_FREE uint8_t *branches = dtf_find_branches(graph, training);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const dtf_node *node = graph->nodes.items[id];
        for (int i = 0; marks[id] && i < node->input_count; i++)
            marks[dtf_live_input(branches, node, i).node->id] = true;
        for (int i = 0; marks[id] && i < node->after_count; i++)
            marks[node->after[i]->id] = true;
    }
}
