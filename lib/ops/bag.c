#include "ops/bag.h"

#include "ops/composite.h"
#include "ops/cut.h"
#include "ops/embedding.h"
#include "ops/infer.h"

// --- The primitives

// The bags' axes, then a row's.
static dtf_status infer_pooled(const dtf_inference *call, dtf_spec *out) {
    const dtf_shape *table = &call->inputs[DTF_BAG_TABLE].shape, *ids = &call->inputs[DTF_BAG_IDS].shape;
    if (table->rank == 0)
        return dtf_infer_unexpected(call, DTF_BAG_TABLE, "a table with rows");
    DTF_TRY(dtf_infer_dtypes(call, DTF_BAG_TABLE, DTF_BAG_TABLE, DTF_REALS));
    DTF_TRY(dtf_infer_dtypes(call, DTF_BAG_IDS, DTF_BAG_IDS, DTF_INTEGERS));
    DTF_TRY(dtf_infer_min_rank(call, DTF_BAG_IDS, 1));
    if (ids->rank + table->rank - 2 > DTF_MAX_RANK)
        return dtf_invalid("rows of %s for bags of %s would have over %d dimensions", dtf_shape_text(table).chars,
                           dtf_shape_text(ids).chars, DTF_MAX_RANK);
    *out = (dtf_spec){.dtype = DTF_FLOAT32, .shape = *ids};
    out->shape.rank--;
    for (int axis = 1; axis < table->rank; axis++)
        out->shape.dims[out->shape.rank++] = table->dims[axis];
    return DTF_OK;
}

static dtf_status check_like_ids(const dtf_inference *call, int input) {
    return dtf_infer_spec(call, input, DTF_FLOAT32, &call->inputs[DTF_BAG_IDS].shape);
}

static dtf_status check_lists(const dtf_inference *call) {
    dtf_shape rows = call->inputs[DTF_BAG_TABLE].shape;
    rows.dims[0] = DTF_UNKNOWN;
    for (int i = DTF_BAG_INPUTS; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, DTF_FLOAT32, &rows));
    return check_like_ids(call, DTF_BAG_MASK);
}

static dtf_status infer_sum(const dtf_inference *call) {
    DTF_TRY(infer_pooled(call, call->outputs));
    DTF_TRY(check_lists(call));
    return check_like_ids(call, DTF_BAG_WEIGHTS);
}

static dtf_status infer_dot(const dtf_inference *call) {
    dtf_spec pooled = {0};
    DTF_TRY(infer_pooled(call, &pooled));
    DTF_TRY(check_lists(call));
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = call->inputs[DTF_BAG_IDS].shape};
    return dtf_infer_spec(call, DTF_BAG_WEIGHTS, DTF_FLOAT32, &pooled.shape);
}

static int count_grad_outputs(const void *params, int input_count) {
    (void)params;
    return dtf_bag_lists_of(input_count, DTF_BAG_GRAD_INPUTS).count;
}

static dtf_status infer_grad(const dtf_inference *call) {
    const dtf_shape *dy = &call->inputs[DTF_BAG_GRAD_DY].shape;
    dtf_shape bags = call->inputs[DTF_BAG_IDS].shape, leading = *dy, rows = {.rank = 1};
    DTF_TRY(dtf_infer_dtypes(call, DTF_BAG_IDS, DTF_BAG_IDS, DTF_INTEGERS));
    DTF_TRY(dtf_infer_min_rank(call, DTF_BAG_IDS, 1));
    DTF_TRY(check_like_ids(call, DTF_BAG_MASK));
    DTF_TRY(check_like_ids(call, DTF_BAG_WEIGHTS));
    DTF_TRY(dtf_infer_dtypes(call, DTF_BAG_GRAD_DY, DTF_BAG_GRAD_DY, DTF_REALS));
    bags.rank--;
    leading.rank = DTF_MIN(dy->rank, bags.rank);
    if (!dtf_shape_compatible(&leading, &bags) || dy->rank - bags.rank >= DTF_MAX_RANK)
        return dtf_infer_unexpected(call, DTF_BAG_GRAD_DY, "a row for each of %s bags", dtf_shape_text(&bags).chars);
    for (int axis = bags.rank; axis < dy->rank; axis++)
        rows.dims[rows.rank++] = dy->dims[axis];
    dtf_bag_lists lists = dtf_bag_lists_of(call->input_count, DTF_BAG_GRAD_INPUTS);
    for (int i = 0; i < lists.count; i++) {
        DTF_TRY(dtf_infer_min_rank(call, lists.first + i, 1));
        rows.dims[0] = call->inputs[lists.first + i].shape.dims[0];
        call->outputs[i] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = rows};
    }
    return DTF_OK;
}

static void sum_gradient(dtf_gradient *g) {
    const dtf_output *x = g->node->inputs;
    if (g->wanted[DTF_BAG_TABLE])
        g->dx[DTF_BAG_TABLE] = dtf_build(g->builder, "SumRowsGrad", NULL, x[DTF_BAG_TABLE], x[DTF_BAG_IDS],
                                         x[DTF_BAG_MASK], x[DTF_BAG_WEIGHTS], g->dy[0]);
    if (g->wanted[DTF_BAG_WEIGHTS])
        g->dx[DTF_BAG_WEIGHTS] =
            dtf_build(g->builder, "DotRows", NULL, x[DTF_BAG_TABLE], x[DTF_BAG_IDS], x[DTF_BAG_MASK], g->dy[0]);
}

static bool cut_between_bags(const dtf_inference *call, dtf_cut *cut, uint32_t outputs) {
    return cut->axis < call->inputs[DTF_BAG_IDS].shape.rank - 1 &&
           dtf_cut_alike(call, cut, ~(UINT32_C(1) << DTF_BAG_TABLE), outputs);
}

static bool cut_lookup(const dtf_inference *call, dtf_cut *cut) {
    return cut_between_bags(call, cut, 1);
}

static bool cut_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut_between_bags(call, cut, 0);
}

static dtf_status infer_checked(const dtf_inference *call) {
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    const dtf_shape *ids = &call->inputs[0].shape, *weights = &call->inputs[1].shape;
    if (!dtf_shape_compatible(ids, weights))
        return dtf_invalid("expected a weight for each id, found ids of %s and weights of %s",
                           dtf_shape_text(ids).chars, dtf_shape_text(weights).chars);
    return dtf_infer_same_reals(call);
}

static bool cut_checked(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis < call->inputs[0].shape.rank - 1 && dtf_cut_alike(call, cut, 3, 1);
}

// --- EmbeddingBag

typedef enum { SUM, MEAN, SQRTN } combiner;

typedef struct {
    combiner combiner;
} bag_params;

static dtf_status check_bag(const dtf_inference *call) {
    dtf_spec pooled;
    DTF_TRY(infer_pooled(call, &pooled));
    const dtf_shape *ids = &call->inputs[DTF_BAG_IDS].shape;
    if (ids->rank == 1 && ids->dims[0] == dtf_dim_named(DTF_BATCH_NAME))
        return dtf_invalid("%s has one id for each example, so the whole batch would be one bag; use EmbeddingLookup, "
                           "or give the ids an axis of their own",
                           dtf_infer_input_text(call, DTF_BAG_IDS).chars);
    return call->input_count > 2 ? check_like_ids(call, 2) : DTF_OK;
}

static dtf_output total_of_each_bag(const dtf_composition *c, dtf_output x) {
    return dtf_build(c->builder, "Sum", json_pack("{s:i, s:b}", "axis", -1, "keepdims", true), x);
}

static dtf_output divided(const dtf_composition *c, dtf_output weights, dtf_output total, combiner by) {
    return dtf_compose_binary(c, "Div", weights, by == SQRTN ? dtf_compose_unary(c, "Sqrt", total) : total);
}

// A bag whose total is 0 is zeros.
static dtf_output normalized(const dtf_composition *c, dtf_output weights, dtf_output mask, combiner by) {
    dtf_output zero = dtf_compose_real(c, 0);
    weights = dtf_compose_select(c, dtf_compose_binary(c, "Equal", mask, zero), zero, weights);
    dtf_output total = total_of_each_bag(c, by == SQRTN ? dtf_compose_unary(c, "Square", weights) : weights);
    dtf_output empty = dtf_compose_binary(c, "Equal", total, zero);
    total = dtf_compose_select(c, empty, dtf_compose_real(c, 1), total);
    return dtf_compose_select(c, empty, zero, divided(c, weights, total, by));
}

// A placeholder of their shape that the weights follow from, element by element; or "none".
static dtf_output list_behind(dtf_output weights, int depth) {
    const dtf_node *node = weights.node;
    if (dtf_node_is(node, "Placeholder"))
        return weights;
    dtf_output found = {0};
    bool elementwise = dtf_node_is(node, "Identity") || node->op->cut == dtf_cut_elementwise;
    for (int i = 0; elementwise && depth > 0 && !found.node && i < DTF_MIN(node->input_count, 3); i++)
        if (dtf_shape_equal(&dtf_input_spec(node, i)->shape, &dtf_output_spec(weights)->shape))
            found = list_behind(node->inputs[i], depth - 1);
    return found;
}

// On an axis of fixed size, weights may come padded in the file.
static dtf_output checked_against(const dtf_composition *c, dtf_output mask, dtf_output weights) {
    enum { DEEPEST = 8 };
    dtf_output list = list_behind(weights, DEEPEST);
    if (!list.node)
        return mask;
    const dtf_shape *shape = &dtf_output_spec(list)->shape;
    return dtf_build(c->builder, "CheckBags", json_pack("{s:b}", "spare_weights", shape->dims[shape->rank - 1] >= 0),
                     mask, dtf_compose_unary(c, "Mask", list));
}

static void embedding_bag(dtf_composition *c) {
    combiner by = ((const bag_params *)c->params)->combiner;
    dtf_output ids = c->inputs[DTF_BAG_IDS], mask = dtf_compose_unary(c, "Mask", ids);
    bool weighted = c->input_count > 2;
    mask = weighted ? checked_against(c, mask, c->inputs[2]) : mask;
    dtf_output weights = weighted ? c->inputs[2] : mask;
    if (by != SUM && weighted)
        weights = normalized(c, weights, mask, by);
    else if (by != SUM)
        weights = divided(c, mask, dtf_compose_with(c, "Maximum", total_of_each_bag(c, mask), 1), by);
    c->result = dtf_build(c->builder, "SumRows", NULL, c->inputs[DTF_BAG_TABLE], ids, mask, weights);
}

static const char *const combiner_names[] = {"sum", "mean", "sqrtn", NULL};

static const dtf_field bag_fields[] = {
    {DTF_FIELD(bag_params, combiner, CHOICE), .choices = combiner_names, .fallback = MEAN},
    {0},
};

static const dtf_field check_fields[] = {{DTF_FIELD(dtf_check_bags_params, spare_weights, BOOL)}, {0}};

const dtf_op dtf_bag_ops[] = {
    {
        .name = "EmbeddingBag",
        .inputs = "table, ids, [weights]",
        .summary = "the table's rows for the ids along the last axis, pooled",
        .min_inputs = 2,
        .max_inputs = 3,
        .fields = bag_fields,
        .params_size = sizeof(bag_params),
        .infer = check_bag,
        .compose = embedding_bag,
    },
    {
        .name = "CheckBags",
        .inputs = "mask, weights_mask",
        .summary = "the mask of some bags, if each has a weight for each id",
        .min_inputs = 2,
        .max_inputs = 2,
        .flags = DTF_OP_INTERNAL | DTF_OP_FOR_MODELS | DTF_OP_HOST,
        .fields = check_fields,
        .params_size = sizeof(dtf_check_bags_params),
        .infer = infer_checked,
        .cut = cut_checked,
        .in_place = 1,
    },
    {
        .name = "SumRows",
        .inputs = "table, ids, mask, weights, [rows...]",
        .summary = "the weighted sum of each bag's rows",
        .min_inputs = DTF_BAG_INPUTS,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_FOR_MODELS | DTF_OP_LOOKS_UP,
        .infer = infer_sum,
        .gradient = sum_gradient,
        .cut = cut_lookup,
        .bound = dtf_bound_ids,
    },
    {
        .name = "DotRows",
        .inputs = "table, ids, mask, dy, [rows...]",
        .summary = "the product of each id's row with its bag's row of dy",
        .min_inputs = DTF_BAG_INPUTS,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL | DTF_OP_LOOKS_UP,
        .infer = infer_dot,
        .cut = cut_lookup,
    },
    {
        .name = "SumRowsGrad",
        .inputs = "table, ids, mask, weights, dy, [lists...]",
        .summary = "each bag's row of dy, weighted and added to its ids' rows of a table of zeros",
        .min_inputs = DTF_BAG_GRAD_INPUTS,
        .max_inputs = DTF_ANY_COUNT,
        .flags = DTF_OP_INTERNAL,
        .count_outputs = count_grad_outputs,
        .infer = infer_grad,
        .cut = cut_grad,
        .shape_only = 1 << DTF_BAG_TABLE | ~UINT32_C(0) << DTF_BAG_GRAD_INPUTS,
        .linear = 1 << DTF_BAG_GRAD_DY,
    },
    {0},
};
