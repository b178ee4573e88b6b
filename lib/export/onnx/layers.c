// Products and norms.
#include "export/onnx/rule.h"
#include "ops/matmul.h"
#include "ops/norm.h"

static dtf_term matrix(const dtf_term *term, bool transposed) {
    int rank = term->shape.rank;
    dtf_axis_order sources = dtf_order_plain(rank);
    sources = dtf_order_moved(&sources, rank - 1, rank - 1 - transposed);
    return dtf_term_transposed(term, sources.of);
}

// Gemm takes either operand as it lies.
static dtf_draft_value *product_of_two(dtf_draft *d, const dtf_term *a, const dtf_term *b) {
    dtf_axis_order a_order = dtf_term_full_order(a), b_order = dtf_term_full_order(b);
    dtf_draft_value *left = dtf_term_in(d, a, &a_order), *right = dtf_term_in(d, b, &b_order);
    dtf_draft_value *y = dtf_draft_op(d, "Gemm", left, right);
    if (a_order.of[0])
        dtf_draft_set_int(d, y, "transA", 1);
    return b_order.of[0] ? dtf_draft_set_int(d, y, "transB", 1) : y;
}

static void matmul(dtf_translation *t) {
    const dtf_matmul_params *params = t->node->params;
    dtf_draft *d = t->draft;
    dtf_term a = matrix(&t->inputs[0], params->transpose_a), b = matrix(&t->inputs[1], params->transpose_b);
    if (dtf_translation_rank(t) == 2 && a.value->type == DTF_DRAFT_FLOAT) {
        dtf_translation_give_plain(t, product_of_two(d, &a, &b));
        return;
    }
    dtf_draft_value *left = dtf_draft_widen(d, dtf_term_plain(d, &a)),
                    *right = dtf_draft_widen(d, dtf_term_plain(d, &b));
    dtf_translation_give_plain(t, dtf_draft_op(d, "MatMul", left, right));
}

// Input 0 is `x`, and each other has an element a channel.
static dtf_draft_value *normalize(dtf_translation *t, dtf_draft_value *x) {
    dtf_draft_value *inputs[5] = {x};
    for (int i = 1; i < t->node->input_count; i++)
        inputs[i] = dtf_term_plain(t->draft, &t->inputs[i]);
    dtf_draft_value *y = dtf_draft_add(t->draft, t->onnx_op, inputs, t->node->input_count, 1);
    return dtf_draft_set_real(t->draft, y, "epsilon", ((const dtf_norm_params *)t->node->params)->epsilon);
}

static void layer_norm(dtf_translation *t) {
    dtf_axis_order order = dtf_term_full_order(t->inputs);
    order = dtf_order_moved(&order, order.rank - 1, order.rank - 1);
    dtf_translation_give(t, normalize(t, dtf_term_in(t->draft, t->inputs, &order)), &order);
}

// ONNX has the channels second, after at least one other axis.
static void batch_norm(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_axis_order order = dtf_term_full_order(t->inputs);
    unsigned added = order.rank == 1;
    order = dtf_order_moved(&order, order.rank - 1, !added);
    dtf_draft_value *y = normalize(t, dtf_draft_unsqueeze(d, dtf_term_in(d, t->inputs, &order), added));
    dtf_draft_set_real(d, y, "momentum", ((const dtf_norm_params *)t->node->params)->momentum);
    dtf_translation_give(t, dtf_draft_squeeze(d, y, added), &order);
}

const dtf_export_rule dtf_export_layer_rules[] = {
    {"MatMul", .translate = matmul},
    {"LayerNorm", layer_norm, "LayerNormalization"},
    {"BatchNorm", batch_norm, "BatchNormalization"},
    {0},
};
