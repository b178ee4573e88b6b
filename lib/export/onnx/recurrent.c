// The recurrent layers. ONNX has time first, and an axis for the direction.
#include "ops/recurrent.h"
#include "export/onnx/rule.h"

enum { X = DTF_RECURRENT_X, W, R, BIAS, H0 };
enum { ONNX_LENGTHS = BIAS + 1, ONNX_H0, MOST_INPUTS = ONNX_H0 + 2 };

static const dtf_axis_order time_first = {3, {1, 0, 2}};

static dtf_draft_value *for_one_direction(dtf_translation *t, int input) {
    return dtf_draft_unsqueeze(t->draft, dtf_term_plain(t->draft, &t->inputs[input]), 1);
}

static void set_attributes(dtf_translation *t, dtf_draft_value *y) {
    const dtf_recurrent_params *params = t->node->params;
    dtf_draft_set_int(t->draft, y, "hidden_size", t->inputs[R].shape.dims[1]);
    if (params->reverse)
        dtf_draft_set_text(t->draft, y, "direction", "reverse");
    if (params->layer == DTF_GRU)
        dtf_draft_set_int(t->draft, y, "linear_before_reset", params->linear_before_reset);
    if (params->layer == DTF_RNN)
        dtf_draft_set_texts(t->draft, y, "activations", params->activation == DTF_RNN_RELU ? "Relu" : "Tanh");
}

static void layer(dtf_translation *t) {
    const dtf_recurrent_params *params = t->node->params;
    dtf_draft *d = t->draft;
    int count = t->node->input_count;
    dtf_draft_value *inputs[MOST_INPUTS] = {dtf_term_in(d, &t->inputs[X], &time_first)};
    if (dtf_is_lengths(dtf_input_spec(t->node, count - 1)))
        inputs[ONNX_LENGTHS] = dtf_draft_cast(d, dtf_term_plain(d, &t->inputs[--count]), DTF_DRAFT_INT32);
    for (int i = W; i < count; i++)
        inputs[i < H0 ? i : ONNX_H0 + i - H0] = for_one_direction(t, i);
    int given = MOST_INPUTS;
    while (!inputs[given - 1])
        given--;
    dtf_draft_value *y = dtf_draft_add(d, t->node->op->name, inputs, given, 1 + params->state_count);
    set_attributes(t, y);
    dtf_translation_give(t, dtf_draft_squeeze(d, y, 2), &time_first);

    dtf_axis_order plain = dtf_order_plain(2);
    for (int state = 0; state < params->state_count; state++) {
        dtf_draft_value *last = &y[1 + state], *first = inputs[ONNX_H0 + state];
        if (first && inputs[ONNX_LENGTHS]) { // for a row without steps, runtimes give zeros
            dtf_draft_value *is_empty = dtf_draft_with(d, "Equal", dtf_draft_unsqueeze(d, inputs[ONNX_LENGTHS], 2), 0);
            last = dtf_draft_op(d, "Where", is_empty, first, last);
        }
        dtf_translation_give_port(t, 1 + state, dtf_draft_squeeze(d, last, 1), &plain);
    }
}

const dtf_export_rule dtf_export_recurrent_rules[] = {
    {"LSTM", .translate = layer},
    {"GRU", .translate = layer},
    {"RNN", .translate = layer},
    {0},
};
