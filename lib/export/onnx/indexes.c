// Ops that take or give indexes.
#include "export/onnx/rule.h"
#include "export/onnx/tables.h"
#include "ops/array.h"
#include "ops/bag.h"
#include "ops/index.h"
#include "ops/infer.h"
#include "ops/reduce.h"
#include "ops/variable.h"

// The rows may lie along any axis of the value. The ids' axes take its place.
static void lookup(dtf_translation *t) {
    const dtf_term *ids = &t->inputs[1];
    dtf_axis_order table, order = {0};
    if (dtf_is_table(t->node->inputs[0].node)) {
        order = dtf_order_moved(&ids->order, ids->shape.rank, ids->order.rank);
        dtf_translation_give(t, dtf_translation_rows_by_key(t, ids->value, ids->order.rank), &order);
        return;
    }
    dtf_draft_value *rows = dtf_translation_take(t, &table);
    for (int place = 0; place < table.rank; place++) {
        for (int i = 0; table.of[place] == 0 && i < ids->order.rank; i++)
            order.of[order.rank++] = ids->order.of[i];
        if (table.of[place])
            order.of[order.rank++] = table.of[place] - 1 + ids->shape.rank;
    }
    dtf_draft_value *y = dtf_draft_op(t->draft, "Gather", rows, dtf_draft_widen(t->draft, ids->value));
    dtf_translation_give(t, dtf_draft_set_int(t->draft, y, "axis", dtf_order_place(&table, 0)), &order);
}

// Padding looks up row 0, and is then replaced by zeros.
static void sum_rows(dtf_translation *t) {
    dtf_draft *d = t->draft;
    int id_axes = t->inputs[DTF_BAG_IDS].shape.rank, row_axes = t->inputs[DTF_BAG_TABLE].shape.rank - 1;
    unsigned of_rows = ((1U << row_axes) - 1) << id_axes;
    dtf_draft_value *padding = dtf_draft_with(d, "Equal", dtf_term_plain(d, &t->inputs[DTF_BAG_MASK]), 0);
    dtf_draft_value *ids = dtf_draft_cast(d, dtf_term_plain(d, &t->inputs[DTF_BAG_IDS]), DTF_DRAFT_INT64);
    ids = dtf_draft_op(d, "Where", padding, dtf_draft_scalar(d, DTF_DRAFT_INT64, 0), ids);
    dtf_draft_value *rows = dtf_is_table(t->node->inputs[DTF_BAG_TABLE].node)
                                ? dtf_translation_rows_by_key(t, ids, id_axes)
                                : dtf_draft_op(d, "Gather", dtf_term_plain(d, &t->inputs[DTF_BAG_TABLE]), ids);
    dtf_draft_value *weights = dtf_draft_unsqueeze(d, dtf_term_plain(d, &t->inputs[DTF_BAG_WEIGHTS]), of_rows);
    dtf_draft_value *terms =
        dtf_draft_op(d, "Where", dtf_draft_unsqueeze(d, padding, of_rows), dtf_draft_scalar(d, DTF_DRAFT_FLOAT, 0),
                     dtf_draft_op(d, "Mul", rows, weights));
    dtf_translation_give_plain(t, dtf_draft_reduce(d, "ReduceSum", terms, 1U << (id_axes - 1), false));
}

// ONNX's own OneHot counts a negative id from the end.
static void one_hot(dtf_translation *t) {
    dtf_draft *d = t->draft;
    const dtf_term *ids = t->inputs;
    double depth = (double)((const dtf_one_hot_params *)t->node->params)->depth;
    dtf_draft_value *zero = dtf_draft_scalar(d, DTF_DRAFT_INT64, 0), *one = dtf_draft_scalar(d, DTF_DRAFT_INT64, 1);
    dtf_draft_value *classes = dtf_draft_op(d, "Range", zero, dtf_draft_scalar(d, DTF_DRAFT_INT64, depth), one);
    dtf_draft_value *column =
        dtf_draft_unsqueeze(d, dtf_draft_cast(d, ids->value, DTF_DRAFT_INT64), 1U << ids->order.rank);
    dtf_axis_order order = dtf_order_moved(&ids->order, ids->shape.rank, ids->order.rank);
    dtf_translation_give(t, dtf_draft_op(d, "Equal", column, classes), &order);
}

static void along(dtf_translation *t) {
    static const char *const reductions[] = {[DTF_SCATTER_ADD] = "add", "mul", "max", "min"};
    const dtf_along_params *params = t->node->params;
    dtf_draft *d = t->draft;
    dtf_axis_order order;
    dtf_draft_value *inputs[3] = {dtf_draft_widen(d, dtf_translation_take(t, &order))};
    for (int i = 1; i < t->node->input_count; i++)
        inputs[i] = dtf_draft_widen(d, dtf_term_in(d, &t->inputs[i], &order));
    dtf_draft_value *y = dtf_draft_add(d, t->onnx_op, inputs, t->node->input_count, 1);
    dtf_draft_set_int(d, y, "axis", dtf_order_place(&order, dtf_axis_index(params->axis, order.rank)));
    if (params->reduction != DTF_SCATTER_NONE)
        dtf_draft_set_text(d, y, "reduction", reductions[params->reduction]);
    dtf_translation_give(t, y, &order);
}

static void arg_max(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_axis_order order;
    dtf_draft_value *y = dtf_draft_op(d, "ArgMax", dtf_draft_widen(d, dtf_translation_take(t, &order)));
    int axis = dtf_axis_index(((const dtf_argmax_params *)t->node->params)->axis, order.rank);
    dtf_draft_set_int(d, y, "axis", dtf_order_place(&order, axis));
    order = dtf_order_without(&order, 1U << axis);
    dtf_translation_give(t, dtf_draft_set_int(d, y, "keepdims", 0), &order);
}

static void top_k(dtf_translation *t) {
    const dtf_top_k_params *params = t->node->params;
    dtf_draft *d = t->draft;
    dtf_axis_order order;
    dtf_draft_value *x = dtf_draft_widen(d, dtf_translation_take(t, &order));
    dtf_draft_value *y = dtf_draft_outputs(d, "TopK", 2, x, dtf_draft_int(d, params->k));
    dtf_draft_set_int(d, y, "axis", dtf_order_place(&order, order.rank - 1));
    dtf_draft_set_int(d, y, "largest", !params->smallest);
    for (int port = 0; port < 2; port++)
        dtf_translation_give_port(t, port, &y[port], &order);
}

const dtf_export_rule dtf_export_index_rules[] = {
    {"EmbeddingLookup", .translate = lookup},
    {"CheckBags", .translate = dtf_translation_pass},
    {"SumRows", .translate = sum_rows},
    {"OneHot", .translate = one_hot},
    {"TakeAlong", along, "GatherElements"},
    {"ScatterAlong", along, "ScatterElements"},
    {"ArgMax", .translate = arg_max},
    {"TopK", .translate = top_k},
    {0},
};
