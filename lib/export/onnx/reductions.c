// Ops that combine the elements along some axes.
#include <limits.h>
#include <math.h>

#include "export/onnx/sizes.h"
#include "ops/index.h"
#include "ops/infer.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

static unsigned reduced_axes(const dtf_translation *t) {
    const dtf_ints *axes = &((const dtf_reduce_params *)t->node->params)->axis;
    int rank = t->inputs->shape.rank;
    unsigned set = axes->given ? 0 : (1U << rank) - 1;
    for (int i = 0; i < axes->count; i++)
        set |= 1U << dtf_axis_index(axes->values[i], rank);
    return set;
}

// `x` is input 0's value, perhaps in another type. Returns the result, in `*order`.
static dtf_draft_value *reduce_with(dtf_translation *t, const char *op, dtf_draft_value *x, dtf_axis_order *order) {
    bool keep = ((const dtf_reduce_params *)t->node->params)->keepdims;
    *order = keep ? t->inputs->order : dtf_order_without(&t->inputs->order, reduced_axes(t));
    return dtf_draft_reduce(t->draft, op, x, dtf_order_places(&t->inputs->order, reduced_axes(t)), keep);
}

// Runtimes add floats one after another, which loses the third digit over some millions of them.
static dtf_draft_value *fit_for_sums(dtf_translation *t, unsigned axes) {
    enum { MOST_FLOAT_TERMS = 1 << 17 };
    const dtf_term *x = t->inputs;
    int64_t terms = 1;
    for (int axis = 0; axis < x->shape.rank; axis++)
        terms *= axes >> axis & 1 && x->shape.dims[axis] >= 0 ? x->shape.dims[axis] : 1;
    bool is_long = x->value->type == DTF_DRAFT_FLOAT && terms > MOST_FLOAT_TERMS;
    return is_long ? dtf_draft_cast(t->draft, x->value, DTF_DRAFT_DOUBLE) : dtf_draft_widen(t->draft, x->value);
}

static void add_up(dtf_translation *t) {
    dtf_axis_order order;
    dtf_draft_value *y = reduce_with(t, t->onnx_op, fit_for_sums(t, reduced_axes(t)), &order);
    dtf_translation_give(t, y, &order);
}

static void reduce(dtf_translation *t) {
    dtf_axis_order order;
    dtf_draft_value *y = reduce_with(t, t->onnx_op, dtf_draft_widen(t->draft, t->inputs->value), &order);
    dtf_translation_give(t, y, &order);
}

// That of integers is rounded toward zero, from a sum that their dtype may not hold.
static void mean(dtf_translation *t) {
    if (t->inputs->value->type == DTF_DRAFT_FLOAT) {
        add_up(t);
        return;
    }
    dtf_draft *d = t->draft;
    dtf_draft_value *count = dtf_draft_int(d, 1);
    for (int axis = 0; axis < t->inputs->shape.rank; axis++)
        if (reduced_axes(t) >> axis & 1)
            count = dtf_export_size_op(d, "Mul", count, dtf_export_size_of(t, t->inputs, axis));
    count = dtf_draft_squeeze(d, dtf_export_size_with(d, "Max", count, 1), 1);
    dtf_axis_order order;
    dtf_draft_value *sum = reduce_with(t, "ReduceSum", dtf_draft_cast(d, t->inputs->value, DTF_DRAFT_INT64), &order);
    dtf_translation_give(t, dtf_draft_op(d, "Div", sum, count), &order);
}

static void l2_loss(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_draft_value *x = fit_for_sums(t, UINT_MAX), *squares = dtf_draft_op(d, "Mul", x, x);
    dtf_draft_value *sum = dtf_draft_reduce(d, "ReduceSum", squares, (1U << t->inputs->order.rank) - 1, false);
    dtf_translation_give_plain(t, dtf_draft_with(d, "Mul", sum, 0.5));
}

static void cumulative_sum(dtf_translation *t) {
    const dtf_cumsum_params *params = t->node->params;
    dtf_draft *d = t->draft;
    dtf_axis_order order;
    dtf_draft_value *x = dtf_draft_widen(d, dtf_translation_take(t, &order));
    int place = dtf_order_place(&order, dtf_axis_index(params->axis, order.rank));
    dtf_draft_value *y = dtf_draft_op(d, "CumSum", x, dtf_draft_scalar(d, DTF_DRAFT_INT64, place));
    dtf_draft_set_int(d, y, "exclusive", params->exclusive);
    dtf_translation_give(t, dtf_draft_set_int(d, y, "reverse", params->reverse), &order);
}

// --- Over classes

typedef struct {
    dtf_axis_order order;
    int place; // of the classes
    dtf_draft_value *x, *y;
} over_classes;

static over_classes normalized(dtf_translation *t, const char *op) {
    over_classes c;
    c.x = dtf_translation_take(t, &c.order);
    c.place = dtf_order_place(&c.order, c.order.rank - 1);
    c.y = dtf_draft_set_int(t->draft, dtf_draft_op(t->draft, op, c.x), "axis", c.place);
    return c;
}

static void softmax(dtf_translation *t) {
    dtf_draft *d = t->draft;
    over_classes c = normalized(t, "Softmax");
    if (((const dtf_softmax_params *)t->node->params)->masked) {
        dtf_draft_value *most = dtf_draft_reduce(d, "ReduceMax", c.x, 1U << c.place, true);
        dtf_draft_value *is_masked = dtf_draft_with(d, "Equal", most, -INFINITY);
        c.y = dtf_draft_op(d, "Where", is_masked, dtf_draft_scalar(d, DTF_DRAFT_FLOAT, 0), c.y);
    }
    dtf_translation_give(t, c.y, &c.order);
}

static void log_softmax(dtf_translation *t) {
    over_classes c = normalized(t, "LogSoftmax");
    dtf_translation_give(t, c.y, &c.order);
}

static void give_losses(dtf_translation *t, const over_classes *c, dtf_draft_value *likelihoods) {
    dtf_axis_order rows = dtf_order_without(&c->order, 1U << (c->order.rank - 1));
    dtf_translation_give(t, dtf_draft_op(t->draft, "Neg", likelihoods), &rows);
}

static void sparse_entropy(dtf_translation *t) {
    dtf_draft *d = t->draft;
    over_classes c = normalized(t, "LogSoftmax");
    dtf_term labels = t->inputs[1];
    labels.shape.dims[labels.shape.rank++] = 1;
    dtf_draft_value *picked =
        dtf_draft_op(d, "GatherElements", c.y, dtf_draft_widen(d, dtf_term_in(d, &labels, &c.order)));
    give_losses(t, &c, dtf_draft_squeeze(d, dtf_draft_set_int(d, picked, "axis", c.place), 1U << c.place));
}

// A class without a label costs nothing, though its logit be -inf.
static void dense_entropy(dtf_translation *t) {
    dtf_draft *d = t->draft;
    over_classes c = normalized(t, "LogSoftmax");
    dtf_draft_value *labels = dtf_term_in(d, &t->inputs[1], &c.order),
                    *is_absent = dtf_draft_with(d, "Equal", labels, 0);
    dtf_draft_value *terms = dtf_draft_op(d, "Where", is_absent, labels, dtf_draft_op(d, "Mul", labels, c.y));
    give_losses(t, &c, dtf_draft_reduce(d, "ReduceSum", terms, 1U << c.place, false));
}

// --- AUC. Its summary is not dtf's here: it is never compressed, and has only the two counts for each score.

static dtf_draft_value *flat(dtf_draft *draft, const dtf_term *term) {
    return dtf_draft_op(draft, "Reshape", dtf_term_plain(draft, term), dtf_draft_int(draft, -1));
}

static void rank_scores(dtf_translation *t) {
    enum { PLACES = 2, COUNTS };
    dtf_draft *d = t->draft;
    dtf_draft_value *distinct = dtf_draft_outputs(d, "Unique", 4, flat(d, &t->inputs[0]));
    dtf_draft_value *labels = dtf_draft_cast(d, flat(d, &t->inputs[1]), DTF_DRAFT_FLOAT);
    dtf_draft_value *ones = dtf_draft_cast(d, dtf_draft_with(d, "Greater", labels, 0), DTF_DRAFT_INT64);
    dtf_draft_value *zeros = dtf_draft_with(d, "Mul", &distinct[COUNTS], 0);
    dtf_draft_value *positives = dtf_draft_op(d, "ScatterElements", zeros, &distinct[PLACES], ones);
    dtf_draft_set_text(d, positives, "reduction", "add");
    dtf_draft_value *negatives = dtf_draft_unsqueeze(d, dtf_draft_op(d, "Sub", &distinct[COUNTS], positives), 2);
    dtf_draft_value *both = dtf_draft_op(d, "Concat", negatives, dtf_draft_unsqueeze(d, positives, 2));
    dtf_translation_give_plain(t, dtf_draft_set_int(d, both, "axis", 1));
}

// The share of pairs in which the positive is ahead, with ties as halves.
static void area_under_curve(dtf_translation *t) {
    dtf_draft *d = t->draft;
    dtf_draft_value *negatives =
        dtf_draft_outputs(d, "Split", 2, dtf_draft_cast(d, t->inputs->value, DTF_DRAFT_DOUBLE));
    dtf_draft_value *positives = dtf_draft_set_int(d, dtf_draft_set_int(d, negatives, "axis", 1), "num_outputs", 2) + 1;
    dtf_draft_value *so_far = dtf_draft_op(d, "CumSum", negatives, dtf_draft_scalar(d, DTF_DRAFT_INT64, 0));
    dtf_draft_value *behind = dtf_draft_op(d, "Sub", so_far, dtf_draft_with(d, "Mul", negatives, 0.5));
    dtf_draft_value *area = dtf_draft_reduce(d, "ReduceSum", dtf_draft_op(d, "Mul", positives, behind), 3, false);
    area = dtf_draft_op(d, "Div", area, dtf_draft_reduce(d, "ReduceSum", positives, 3, false));
    dtf_translation_give_plain(t, dtf_draft_op(d, "Div", area, dtf_draft_reduce(d, "ReduceSum", negatives, 3, false)));
}

const dtf_export_rule dtf_export_reduce_rules[] = {
    {"Sum", add_up, "ReduceSum"},
    {"Max", reduce, "ReduceMax"},
    {"Prod", reduce, "ReduceProd"},
    {"Mean", mean, "ReduceMean"},
    {"L2Loss", .translate = l2_loss},
    {"CumSum", .translate = cumulative_sum},
    {"Softmax", .translate = softmax},
    {"LogSoftmax", .translate = log_softmax},
    {"SparseSoftmaxCrossEntropy", .translate = sparse_entropy},
    {"SoftmaxCrossEntropy", .translate = dense_entropy},
    {"RankScores", .translate = rank_scores},
    {"AreaUnderCurve", .translate = area_under_curve},
    {0},
};
