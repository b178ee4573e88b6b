#include "export/onnx/translate.h"

#include <math.h>
#include <string.h>

// What a node or a value of the draft takes in the end, with its name and its message.
#define BYTES_A_PART 500.0

const dtf_export_rule *dtf_export_rule_for(const char *op) {
    static const dtf_export_rule *const families[] = {
        dtf_export_shape_rules, dtf_export_elementwise_rules, dtf_export_array_rules,  dtf_export_layer_rules,
        dtf_export_index_rules, dtf_export_reduce_rules,      dtf_export_window_rules, dtf_export_recurrent_rules,
    };
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_export_rule *rule = families[i]; rule->op; rule++)
            if (strcmp(rule->op, op) == 0)
                return rule;
    return NULL;
}

static dtf_term without_value(const dtf_spec *spec) {
    return (dtf_term){.shape = spec->shape, .order = dtf_order_plain(spec->shape.rank)};
}

static dtf_status refuse(const dtf_node *node, const char *what) {
    return dtf_invalid("node \"%s\" (%s): ONNX has no form for %s", dtf_node_label(node),
                       dtf_node_op_name(dtf_node_origin(node)), what);
}

static dtf_status apply_rule(dtf_translation *t) {
    const dtf_node *node = t->node;
    const dtf_export_rule *rule = dtf_export_rule_for(node->op->name);
    if (!rule)
        return refuse(node, node->op->name);
    DTF_AUTO_FREE dtf_term *inputs = DTF_NEW_ARRAY(dtf_term, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        dtf_output input = dtf_needs_input(t->needs, node, i);
        const dtf_term *known = t->terms[input.node->id];
        inputs[i] = known ? known[input.port] : without_value(dtf_output_spec(input));
        if (known && !inputs[i].value)
            return refuse(input.node, "what it keeps for its gradient");
    }
    t->inputs = inputs;
    t->onnx_op = rule->onnx_op;
    rule->translate(t);
    t->inputs = NULL;
    return DTF_OK;
}

// A value that is just what a node of the file gives may have that node's name.
static void wish_names(const dtf_translation *t) {
    const dtf_term *term = t->outputs;
    if (t->node->written && term->value && !term->value->wish && dtf_order_is_plain(&term->order, term->shape.rank) &&
        isnan(t->needs->known[t->node->id]))
        term->value->wish = t->node->name;
}

dtf_status dtf_export_translate(const dtf_graph *graph, const dtf_needs *needs, dtf_draft *draft, dtf_term **terms) {
    dtf_growth growth = {0};
    // Any node may take a size from a placeholder, so those come first.
    for (int turn = 0; turn < 2; turn++) {
        DTF_EACH (each, &graph->nodes) {
            const dtf_node *node = *each;
            if (!needs->needed[node->id] || dtf_node_is(node, "Placeholder") != (turn == 0))
                continue;
            size_t parts = draft->nodes.count + draft->value_count;
            dtf_translation t = {draft, needs, terms, node,
                                 .outputs = DTF_ARENA_ARRAY(draft->arena, dtf_term, node->output_count)};
            for (int port = 0; port < node->output_count; port++)
                t.outputs[port] = without_value(&node->outputs[port]);
            draft->label = dtf_node_label(node);
            if (isnan(needs->known[node->id]))
                DTF_TRY(apply_rule(&t));
            else
                t.outputs->value =
                    dtf_draft_scalar(draft, dtf_draft_type_of(node->outputs->dtype), needs->known[node->id]);
            terms[node->id] = t.outputs;
            wish_names(&t);
            parts = draft->nodes.count + draft->value_count - parts;
            DTF_TRY(dtf_grow(&growth, (double)parts * (BYTES_A_PART + (double)strlen(draft->label)), "the ONNX graph"));
        }
    }
    return DTF_OK;
}
