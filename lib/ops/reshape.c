// The same elements under another shape.
//
// A name in Reshape's `shape` is read from another tensor that has that size, so that it follows the data from step to
// step. Each such factor is a further input, and a pair in `_factors`: the axis that it multiplies, and its own axis.
#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

typedef struct {
    dtf_ints shape, _factors;

    dtf_shape target;
    int open_axis; // the one that is -1, or -1
} reshape_params;

static int unknown_axes(const dtf_shape *shape) {
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis] < 0;
    return count;
}

// It leaves out one axis, unless that is -1. The numbers in the shape have passed dtf_spec_check.
static int64_t count_without(const dtf_shape *shape, int left_out) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count = dtf_dim_product(count, axis == left_out ? 1 : shape->dims[axis]);
    return count;
}

static int64_t known_count(const dtf_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        count *= shape->dims[axis] < 0 ? 1 : shape->dims[axis];
    return count;
}

static dtf_status prepare_reshape(void *untyped, dtf_arena *arena) {
    (void)arena;
    reshape_params *params = untyped;
    DTF_TRY_IN(dtf_shape_from_ints(&params->shape, &params->target), "\"shape\"");
    DTF_TRY(dtf_spec_check(&(dtf_spec){.dtype = DTF_UINT8, .shape = params->target}));
    if (unknown_axes(&params->target) > 1)
        return dtf_invalid("\"shape\": only one dimension may be -1, found %d", unknown_axes(&params->target));
    params->open_axis = params->target.rank - 1;
    while (params->open_axis >= 0 && params->target.dims[params->open_axis] != DTF_UNKNOWN)
        params->open_axis--;
    if (params->open_axis >= 0 && known_count(&params->target) == 0)
        return dtf_invalid("\"shape\": -1 has no one value beside a dimension of 0");
    return DTF_OK;
}

static dtf_status multiply_by_factors(const dtf_inference *call, dtf_shape *target) {
    const dtf_ints *pairs = &((const reshape_params *)call->params)->_factors;
    if (pairs->count != 2 * (call->input_count - 1))
        return dtf_invalid("expected 1 input (x), found %d", call->input_count - pairs->count / 2);
    for (int i = 0; i < pairs->count; i += 2) {
        const dtf_shape *other = &call->inputs[1 + i / 2].shape;
        int64_t *dim = &target->dims[pairs->values[i]], factor = other->dims[pairs->values[i + 1]];
        if (pairs->values[i + 1] >= other->rank || (*dim > 0 && factor > DTF_MAX_TENSOR_BYTES / *dim))
            return dtf_invalid("\"shape\" is too large, or names a size that is not there");
        *dim = dtf_dim_product(*dim, factor);
    }
    return dtf_spec_check(&(dtf_spec){.dtype = DTF_UINT8, .shape = *target});
}

static dtf_status infer_reshape(const dtf_inference *call) {
    const reshape_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    dtf_shape target = params->target;
    DTF_TRY(multiply_by_factors(call, &target));
    int64_t have = count_without(x, -1), want = count_without(&target, params->open_axis);
    bool fits = have < 0 || want < 0; // until the sizes are known
    if (params->open_axis >= 0)
        fits |= want > 0 && have % want == 0;
    else if (have < 0 && want >= 0)
        fits = want % known_count(x) == 0;
    else
        fits |= have == want;
    if (!fits)
        return dtf_invalid("cannot reshape %s to %s", dtf_infer_input_text(call, 0).chars,
                           dtf_shape_named_text(&target, call->dim_names).chars);
    if (params->open_axis >= 0)
        target.dims[params->open_axis] = dtf_dim_quotient(have, want);
    call->outputs[0] = call->inputs[0];
    call->outputs[0].shape = target;
    return DTF_OK;
}

static dtf_status infer_reshape_like(const dtf_inference *call) {
    int64_t have = dtf_shape_count(&call->inputs[0].shape), want = dtf_shape_count(&call->inputs[1].shape);
    if (have != want && have != DTF_UNKNOWN && want != DTF_UNKNOWN)
        return dtf_invalid("cannot reshape %s to %s", dtf_infer_input_text(call, 0).chars,
                           dtf_infer_input_text(call, 1).chars);
    call->outputs[0] = call->inputs[0];
    call->outputs[0].shape = call->inputs[1].shape;
    return DTF_OK;
}

static void derive_reshape(dtf_gradient *gradient) {
    if (!gradient->wanted[0])
        return;
    dtf_output x = gradient->node->inputs[0], dy = gradient->dy[0];
    const dtf_shape *shape = &dtf_output_spec(x)->shape;
    if (unknown_axes(shape) <= 1 && known_count(shape) > 0)
        gradient->dx[0] =
            dtf_build(gradient->builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(shape)), dy);
    else
        gradient->dx[0] = dtf_build(gradient->builder, "ReshapeLike", NULL, dy, x);
}

// The factors' inputs stay whole, which costs nothing, since only their shapes are read.
static bool cut_reshape(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[0] = cut->axis;
    cut->outputs[0] =
        cut->input ? -1 : dtf_cut_reshaped(cut, &call->inputs[0].shape, &call->outputs[0].shape, cut->output_runs);
    return cut->outputs[0] >= 0;
}

static void split_reshape(dtf_splitting *s) {
    dtf_shape shape = s->whole->outputs[0].shape;
    shape.dims[s->cut->outputs[0]] = DTF_UNKNOWN;
    s->outputs[0] =
        dtf_build(s->builder, "Reshape", json_pack("{s:o}", "shape", dtf_shape_to_json(&shape)), s->inputs[0]);
}

static bool cut_reshape_like(const dtf_inference *call, dtf_cut *cut) {
    int other = dtf_cut_reshaped(cut, &call->inputs[cut->input].shape, &call->inputs[!cut->input].shape,
                                 &cut->input_runs[!cut->input]);
    cut->inputs[cut->input] = cut->axis;
    cut->inputs[!cut->input] = other;
    cut->outputs[0] = cut->inputs[1];
    cut->output_runs[0] = cut->input_runs[1];
    return other >= 0;
}

static const dtf_field fields[] = {
    {DTF_FIELD(reshape_params, shape, INTS), .required = true},
    {DTF_FIELD(reshape_params, _factors, INTS), .max = DTF_MAX_RANK - 1},
    {0},
};

const dtf_op dtf_reshape_ops[] = {
    {"Reshape", "x", "the same elements in another shape", 1, 1 + DTF_INTS_MAX / 2, DTF_OP_ALIAS, .fields = fields,
     .params_size = sizeof(reshape_params), .prepare = prepare_reshape, .infer = infer_reshape,
     .gradient = derive_reshape, .cut = cut_reshape, .split = split_reshape, .shape_only = ~1U, .linear = 1},
    {"ReshapeLike", "x, like", "the elements of x in the shape of `like`", 2, 2, DTF_OP_INTERNAL | DTF_OP_ALIAS,
     .infer = infer_reshape_like, .cut = cut_reshape_like, .shape_only = 2, .linear = 1},
    {0},
};
