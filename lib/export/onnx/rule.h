// How one primitive is written in ONNX. Each family's file defines one array of rules, ended by one without an op.
#pragma once

#include "export/needs.h"
#include "export/onnx/term.h"

typedef struct {
    dtf_draft *draft;
    const dtf_needs *needs;
    dtf_term *const *terms; // by node id and port; NULL for a node that is not needed

    const dtf_node *node;
    const char *onnx_op;    // the rule's
    const dtf_term *inputs; // one that is there only for its shape may have no value
    dtf_term *outputs;      // with their shapes; a hidden one may be left without a value
} dtf_translation;

typedef struct {
    const char *op;
    void (*translate)(dtf_translation *translation);
    const char *onnx_op; // for a function that serves several ops
} dtf_export_rule;

extern const dtf_export_rule dtf_export_array_rules[], dtf_export_elementwise_rules[], dtf_export_index_rules[],
    dtf_export_layer_rules[], dtf_export_recurrent_rules[], dtf_export_reduce_rules[], dtf_export_shape_rules[],
    dtf_export_window_rules[];

static inline int dtf_translation_rank(const dtf_translation *t) {
    return t->outputs->shape.rank;
}

// An output is this value, cast to the node's dtype, with its axes in this order.
static inline void dtf_translation_give_port(dtf_translation *t, int port, dtf_draft_value *value,
                                             const dtf_axis_order *order) {
    t->outputs[port].value = dtf_draft_cast(t->draft, value, dtf_draft_type_of(t->node->outputs[port].dtype));
    t->outputs[port].order = *order;
}

static inline void dtf_translation_give(dtf_translation *t, dtf_draft_value *value, const dtf_axis_order *order) {
    dtf_translation_give_port(t, 0, value, order);
}

static inline void dtf_translation_give_plain(dtf_translation *t, dtf_draft_value *value) {
    dtf_axis_order plain = dtf_order_plain(dtf_translation_rank(t));
    dtf_translation_give(t, value, &plain);
}

// Input 0 with all its axes, in the order that it has.
static inline dtf_draft_value *dtf_translation_take(dtf_translation *t, dtf_axis_order *order) {
    *order = dtf_term_full_order(t->inputs);
    return dtf_term_in(t->draft, t->inputs, order);
}

// The output is input 0.
static inline void dtf_translation_pass(dtf_translation *t) {
    dtf_translation_give(t, t->inputs->value, &t->inputs->order);
}
