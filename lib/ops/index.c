#include "ops/index.h"

#include <math.h>

#include "ops/collective.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/reduce.h"

enum { X, INDICES, UPDATES };

// --- Shapes

static dtf_status check_indices(const dtf_inference *call) {
    const dtf_shape *x = &call->inputs[X].shape, *indices = &call->inputs[INDICES].shape;
    int along = 0;
    DTF_TRY(dtf_infer_dtypes(call, X, X, DTF_NOT_STRINGS));
    DTF_TRY_IN(dtf_infer_dtypes(call, INDICES, INDICES, DTF_INTEGERS), "the indices");
    DTF_TRY(dtf_infer_axis(call, ((const dtf_along_params *)call->params)->axis, &along));
    if (indices->rank != x->rank)
        return dtf_invalid("the indices %s need as many axes as %s", dtf_infer_input_text(call, INDICES).chars,
                           dtf_infer_input_text(call, X).chars);
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != along && x->dims[axis] >= 0 && indices->dims[axis] > x->dims[axis])
            return dtf_invalid("on axis %d, the indices %s are longer than %s", axis,
                               dtf_infer_input_text(call, INDICES).chars, dtf_infer_input_text(call, X).chars);
    return DTF_OK;
}

static dtf_status infer_take(const dtf_inference *call) {
    call->outputs[0] = (dtf_spec){.dtype = call->inputs[X].dtype, .shape = call->inputs[INDICES].shape};
    return check_indices(call);
}

static dtf_status infer_scatter(const dtf_inference *call) {
    DTF_TRY(check_indices(call));
    if (((const dtf_along_params *)call->params)->reduction != DTF_SCATTER_NONE)
        DTF_TRY(dtf_infer_dtypes(call, X, X, DTF_NUMBERS));
    DTF_TRY_IN(dtf_infer_spec(call, UPDATES, call->inputs[X].dtype, &call->inputs[INDICES].shape), "the updates");
    return dtf_infer_unchanged(call);
}

static dtf_status infer_cumsum(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, X, X, DTF_NUMBERS));
    DTF_TRY(dtf_infer_axis(call, ((const dtf_cumsum_params *)call->params)->axis, &(int){0}));
    return dtf_infer_unchanged(call);
}

static dtf_status infer_top_k(const dtf_inference *call) {
    int64_t k = ((const dtf_top_k_params *)call->params)->k;
    DTF_TRY(dtf_infer_dtypes(call, X, X, DTF_NUMBERS));
    DTF_TRY(dtf_infer_min_rank(call, X, 1));
    dtf_shape shape = call->inputs[X].shape;
    int64_t *length = &shape.dims[shape.rank - 1];
    if (*length >= 0 && k > *length)
        return dtf_invalid("\"k\" is %" PRId64 ", more than the last axis of %s has", k,
                           dtf_infer_input_text(call, X).chars);
    *length = k;
    call->outputs[0] = (dtf_spec){.dtype = call->inputs[X].dtype, .shape = shape};
    call->outputs[1] = (dtf_spec){.dtype = DTF_INT64, .shape = shape};
    return DTF_OK;
}

// Where an axis of x is in Prod's result, or DTF_PARTIAL if it is reduced.
static int axis_in_product(const dtf_reduce_params *params, int rank, int axis) {
    dtf_shape kept = dtf_reduce_kept_shape(params, &(dtf_shape){.rank = rank}); // 1 where reduced, and otherwise 0
    int place = axis;
    for (int earlier = 0; earlier < axis && !params->keepdims; earlier++)
        place -= (int)kept.dims[earlier];
    return kept.dims[axis] ? DTF_PARTIAL : place;
}

// --- Gradients

static const char *const reduction_names[] = {"none", "add", "mul", "max", "min", NULL};

// Some indices along an axis, to take and scatter by.
typedef struct {
    dtf_builder *builder;
    dtf_output indices;
    json_int_t axis;
} indexing;

static indexing indexing_of(const dtf_gradient *g) {
    return (indexing){g->builder, g->node->inputs[INDICES], ((const dtf_along_params *)g->node->params)->axis};
}

static dtf_output take(const indexing *by, dtf_output x) {
    return dtf_build(by->builder, "TakeAlong", json_pack("{s:I}", "axis", by->axis), x, by->indices);
}

static dtf_output scatter(const indexing *by, dtf_scatter_reduction reduction, dtf_output x, dtf_output updates) {
    json_t *attrs = json_pack("{s:I, s:s}", "axis", by->axis, "reduction", reduction_names[reduction]);
    return dtf_build(by->builder, "ScatterAlong", attrs, x, by->indices, updates);
}

static dtf_output zeros_like(dtf_builder *b, dtf_output x) {
    return dtf_build(b, "ZerosLike", NULL, x);
}

static dtf_output cast(dtf_builder *b, dtf_output x, dtf_dtype dtype) {
    return dtf_build(b, "Cast", json_pack("{s:s}", "dtype", dtf_dtype_names[dtype]), x);
}

// `value` where the two are equal, and 0 elsewhere.
static dtf_output where_equal(dtf_builder *b, dtf_output one, dtf_output other, dtf_output value) {
    return dtf_build(b, "Select", NULL, dtf_build(b, "Equal", NULL, one, other), value, dtf_build_scalar(b, 0));
}

static dtf_output ones_where_equal(dtf_builder *b, dtf_output one, dtf_output other) {
    return cast(b, dtf_build(b, "Equal", NULL, one, other), DTF_FLOAT32);
}

static void derive_take(dtf_gradient *g) {
    indexing by = indexing_of(g);
    if (g->wanted[X])
        g->dx[X] = scatter(&by, DTF_SCATTER_ADD, zeros_like(g->builder, g->node->inputs[X]), g->dy[0]);
}

// An update that a later one overwrites has no effect. Scattering the updates' numbers shows which ones last.
static dtf_output gradient_of_last_updates(const dtf_gradient *g, const indexing *by) {
    dtf_builder *b = g->builder;
    dtf_output ones = cast(b, dtf_build(b, "Equal", NULL, by->indices, by->indices), DTF_INT32);
    dtf_output numbers = dtf_build(b, "CumSum", json_pack("{s:I}", "axis", by->axis), ones);
    dtf_output last = scatter(by, DTF_SCATTER_NONE, cast(b, zeros_like(b, g->node->inputs[X]), DTF_INT32), numbers);
    return where_equal(b, take(by, last), numbers, take(by, g->dy[0]));
}

// A factor's slope is the product of the others. So that dividing gives it, zeros are counted, and multiplied as 1.
typedef struct {
    dtf_output zeros, nonzero;
} factors;

static factors factors_of(dtf_builder *b, dtf_output x) {
    dtf_output zeros = ones_where_equal(b, x, dtf_build_scalar(b, 0));
    return (factors){zeros, dtf_build(b, "Add", NULL, x, zeros)};
}

// Both arguments are shaped as the factors. The second is dy times the product of the nonzero ones.
static dtf_output gradient_of_factors(dtf_builder *b, const factors *own, dtf_output zero_count, dtf_output scaled) {
    return where_equal(b, zero_count, own->zeros, dtf_build(b, "Div", NULL, scaled, own->nonzero));
}

static dtf_output gradient_of_multiplied_updates(const dtf_gradient *g, const indexing *by) {
    dtf_builder *b = g->builder;
    dtf_output x = g->node->inputs[X];
    factors updates = factors_of(b, g->node->inputs[UPDATES]);
    dtf_output zero_count = take(by, scatter(by, DTF_SCATTER_ADD, zeros_like(b, x), updates.zeros));
    dtf_output scaled = dtf_build(b, "Mul", NULL, g->dy[0], scatter(by, DTF_SCATTER_MUL, x, updates.nonzero));
    return gradient_of_factors(b, &updates, zero_count, take(by, scaled));
}

// Ties share the gradient evenly.
static void derive_extreme(dtf_gradient *g, const indexing *by) {
    dtf_builder *b = g->builder;
    dtf_output y = {g->node, 0}, x_wins = ones_where_equal(b, g->node->inputs[X], y);
    dtf_output update_wins = ones_where_equal(b, g->node->inputs[UPDATES], take(by, y));
    dtf_output share = dtf_build(b, "Div", NULL, g->dy[0], scatter(by, DTF_SCATTER_ADD, x_wins, update_wins));
    if (g->wanted[X])
        g->dx[X] = dtf_build(b, "Mul", NULL, x_wins, share);
    if (g->wanted[UPDATES])
        g->dx[UPDATES] = dtf_build(b, "Mul", NULL, update_wins, take(by, share));
}

static void derive_scatter(dtf_gradient *g) {
    dtf_scatter_reduction reduction = ((const dtf_along_params *)g->node->params)->reduction;
    dtf_output dy = g->dy[0], updates = g->node->inputs[UPDATES];
    indexing by = indexing_of(g);
    if (reduction == DTF_SCATTER_MAX || reduction == DTF_SCATTER_MIN) {
        derive_extreme(g, &by);
        return;
    }
    if (g->wanted[X])
        g->dx[X] = reduction == DTF_SCATTER_ADD   ? dy
                   : reduction == DTF_SCATTER_MUL ? scatter(&by, reduction, dy, updates)
                                                  : scatter(&by, reduction, dy, zeros_like(g->builder, updates));
    if (g->wanted[UPDATES])
        g->dx[UPDATES] = reduction == DTF_SCATTER_ADD   ? take(&by, dy)
                         : reduction == DTF_SCATTER_MUL ? gradient_of_multiplied_updates(g, &by)
                                                        : gradient_of_last_updates(g, &by);
}

static void derive_cumsum(dtf_gradient *g) {
    bool reverse = ((const dtf_cumsum_params *)g->node->params)->reverse;
    if (g->wanted[X])
        g->dx[X] = dtf_build(g->builder, "CumSum", dtf_attrs_with(g->node->attrs, "reverse", json_boolean(!reverse)),
                             g->dy[0]);
}

static void derive_top_k(dtf_gradient *g) {
    indexing by = {g->builder, {g->node, 1}, -1};
    if (g->wanted[X] && g->dy[0].node)
        g->dx[X] = scatter(&by, DTF_SCATTER_NONE, zeros_like(g->builder, g->node->inputs[X]), g->dy[0]);
}

static void derive_prod(dtf_gradient *g) {
    if (!g->wanted[X])
        return;
    dtf_builder *b = g->builder;
    json_t *axes = g->node->attrs;
    dtf_output x = g->node->inputs[X];
    factors own = factors_of(b, x);
    dtf_output zero_count = dtf_build(b, "Sum", json_incref(axes), own.zeros);
    dtf_output scaled = dtf_build(b, "Mul", NULL, g->dy[0], dtf_build(b, "Prod", json_incref(axes), own.nonzero));
    zero_count = dtf_build(b, "SumGrad", json_incref(axes), zero_count, x);
    g->dx[X] = gradient_of_factors(b, &own, zero_count, dtf_build(b, "SumGrad", json_incref(axes), scaled, x));
}

// --- Splitting

static bool is_cut_along(const dtf_inference *call, const dtf_cut *cut, int64_t axis) {
    return cut->axis == dtf_axis_index(axis, call->inputs[X].shape.rank);
}

// Across the axis, the slices can share the lines only if the indices have all of x's.
static bool cut_lines(const dtf_inference *call, dtf_cut *cut) {
    return call->inputs[X].shape.dims[cut->axis] == call->inputs[INDICES].shape.dims[cut->axis] &&
           dtf_cut_alike(call, cut, UINT32_MAX, 1);
}

static bool cut_take(const dtf_inference *call, dtf_cut *cut) {
    if (is_cut_along(call, cut, ((const dtf_along_params *)call->params)->axis))
        return dtf_cut_alike(call, cut, 1 << INDICES, 1);
    return cut_lines(call, cut);
}

// Along the axis, each slice can add its own updates to a share of x.
static bool cut_scatter(const dtf_inference *call, dtf_cut *cut) {
    const dtf_along_params *params = call->params;
    if (!is_cut_along(call, cut, params->axis))
        return cut_lines(call, cut);
    cut->inputs[X] = DTF_PARTIAL;
    return params->reduction == DTF_SCATTER_ADD && call->inputs[X].dtype == DTF_FLOAT32 &&
           dtf_cut_alike(call, cut, 1 << INDICES | 1 << UPDATES, 0);
}

static bool cut_cumsum(const dtf_inference *call, dtf_cut *cut) {
    return !is_cut_along(call, cut, ((const dtf_cumsum_params *)call->params)->axis) && dtf_cut_alike(call, cut, 1, 1);
}

static bool cut_top_k(const dtf_inference *call, dtf_cut *cut) {
    return !is_cut_along(call, cut, -1) && dtf_cut_alike(call, cut, 1, 3);
}

static bool cut_prod(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[X] = cut->axis;
    cut->outputs[0] = axis_in_product(call->params, call->inputs[X].shape.rank, cut->axis);
    return true;
}

static void split_prod(dtf_splitting *s) {
    if (s->cut->outputs[0] == DTF_PARTIAL)
        s->outputs[0] = dtf_build_combined(s->builder, "Mul", NULL, NULL,
                                           dtf_build(s->builder, "Prod", json_incref(s->attrs), s->inputs[X]));
}

// TakeAlong takes only the last.
static const dtf_field along_fields[] = {
    {DTF_FIELD(dtf_along_params, reduction, CHOICE), .choices = reduction_names},
    {DTF_FIELD(dtf_along_params, axis, INT), .required = true},
    {0},
};

static const dtf_field cumsum_fields[] = {
    {DTF_FIELD(dtf_cumsum_params, axis, INT), .required = true},
    {DTF_FIELD(dtf_cumsum_params, exclusive, BOOL)},
    {DTF_FIELD(dtf_cumsum_params, reverse, BOOL)},
    {0},
};

static const dtf_field top_k_fields[] = {
    {DTF_FIELD(dtf_top_k_params, k, INT), .required = true, .max = INFINITY},
    {DTF_FIELD(dtf_top_k_params, smallest, BOOL)},
    {0},
};

const dtf_op dtf_index_ops[] = {
    {"TakeAlong", "x, indices", "for each index, the element of x at that place along an axis", 2, 2,
     .fields = along_fields + 1, .params_size = sizeof(dtf_along_params), .infer = infer_take, .gradient = derive_take,
     .cut = cut_take, .linear = 1},
    {"ScatterAlong", "x, indices, updates", "x with each update put, added or the like at its index along an axis", 3,
     3, .fields = along_fields, .params_size = sizeof(dtf_along_params), .infer = infer_scatter,
     .gradient = derive_scatter, .cut = cut_scatter, .in_place = 1},
    {"CumSum", "x", "the running sums along an axis", 1, 1, .fields = cumsum_fields,
     .params_size = sizeof(dtf_cumsum_params), .infer = infer_cumsum, .gradient = derive_cumsum, .cut = cut_cumsum,
     .in_place = 1, .linear = 1},
    {"TopK", "x", "the k largest along the last axis, and their indexes", 1, 1, .fields = top_k_fields,
     .params_size = sizeof(dtf_top_k_params), .count_outputs = dtf_two_outputs, .infer = infer_top_k,
     .gradient = derive_top_k, .cut = cut_top_k},
    {"Prod", "x", "the product over some axes", 1, 1, .fields = dtf_reduce_fields,
     .params_size = sizeof(dtf_reduce_params), .infer = dtf_infer_reduce, .gradient = derive_prod, .cut = cut_prod,
     .split = split_prod},
    {0},
};
