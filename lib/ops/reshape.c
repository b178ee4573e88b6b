// The same elements under another shape.
#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"
#include "ops/outline.h"
#include "ops/sized.h"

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

static dtf_status infer_reshape(const dtf_inference *call) {
    const dtf_shape_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    dtf_shape target;
    DTF_TRY(dtf_infer_written_shape(call, &target));
    int64_t have = count_without(x, -1), want = count_without(&target, params->open_axis);
    bool fits = have < 0 || want < 0; // until the sizes are known
    if (params->open_axis >= 0)
        fits |= want > 0 && have % want == 0;
    else if (have < 0 && want >= 0)
        fits = known_count(x) ? want % known_count(x) == 0 : want == 0;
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

// The other inputs stay whole, which costs nothing, since only their shapes are read.
static bool cut_reshape(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[0] = cut->axis;
    cut->outputs[0] =
        cut->input ? -1 : dtf_cut_reshaped(cut, &call->inputs[0].shape, &call->outputs[0].shape, cut->output_runs);
    return cut->outputs[0] >= 0;
}

static void split_reshape(dtf_splitting *s) {
    DTF_AUTO_FREE dtf_outputs inputs = {0};
    DTF_PUSH(&inputs, s->inputs[0]);
    json_t *sizes = json_array();
    for (int axis = 0; axis < s->whole->outputs[0].shape.rank; axis++)
        json_array_append_new(sizes, axis == s->cut->outputs[0]
                                         ? json_integer(DTF_UNKNOWN)
                                         : dtf_whole_span(dtf_whole_output(s, 0), axis, axis + 1, &inputs));
    s->outputs[0] = dtf_build_with_sizes(s->builder, "Reshape", sizes, &inputs);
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

const dtf_op dtf_reshape_ops[] = {
    {"Reshape", "x", "the same elements in another shape", 1, 1 + DTF_MOST_SIZE_INPUTS, DTF_OP_ALIAS,
     .fields = dtf_shape_fields, .params_size = sizeof(dtf_shape_params), .prepare = dtf_prepare_shape,
     .infer = infer_reshape, .gradient = derive_reshape, .cut = cut_reshape, .split = split_reshape, .shape_only = ~1U,
     .linear = 1},
    {"ReshapeLike", "x, like", "the elements of x in the shape of `like`", 2, 2, DTF_OP_INTERNAL | DTF_OP_ALIAS,
     .infer = infer_reshape_like, .cut = cut_reshape_like, .shape_only = 2, .linear = 1},
    {0},
};
