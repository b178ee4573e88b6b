#include "ops/reduce.h"

#include <inttypes.h>

#include "ops/collective.h"
#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"
#include "ops/outline.h"

static bool is_reduced(const dtf_reduce_params *params, int rank, int axis) {
    for (int i = 0; i < params->axis.count; i++)
        if (dtf_axis_index(params->axis.values[i], rank) == axis)
            return true;
    return !params->axis.given;
}

dtf_shape dtf_reduce_kept_shape(const dtf_reduce_params *params, const dtf_shape *shape) {
    dtf_shape kept = *shape;
    for (int axis = 0; axis < shape->rank; axis++)
        if (is_reduced(params, shape->rank, axis))
            kept.dims[axis] = 1;
    return kept;
}

dtf_status dtf_infer_reduce(const dtf_inference *call) {
    const dtf_reduce_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS));
    unsigned seen = 0;
    for (int i = 0, axis = 0; i < params->axis.count; i++) {
        DTF_TRY(dtf_infer_axis(call, params->axis.values[i], &axis));
        if (seen >> axis & 1)
            return dtf_invalid("\"axis\" names axis %d twice", axis);
        seen |= 1U << axis;
    }
    dtf_shape shape = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!is_reduced(params, x->rank, axis))
            shape.dims[shape.rank++] = x->dims[axis];
        else if (params->keepdims)
            shape.dims[shape.rank++] = 1;
    }
    call->outputs[0] = (dtf_spec){.dtype = call->inputs[0].dtype, .shape = shape};
    return DTF_OK;
}

static dtf_status infer_argmax(const dtf_inference *call) {
    const dtf_argmax_params *params = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    int along = 0;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS));
    DTF_TRY(dtf_infer_axis(call, params->axis, &along));
    if (x->dims[along] == 0)
        return dtf_invalid("axis %" PRId64 " of %s is empty, so it has no maximum", params->axis,
                           dtf_infer_input_text(call, 0).chars);
    dtf_shape shape = {0};
    for (int axis = 0; axis < x->rank; axis++)
        if (axis != along)
            shape.dims[shape.rank++] = x->dims[axis];
    call->outputs[0] = (dtf_spec){.dtype = DTF_INT64, .shape = shape};
    return DTF_OK;
}

static dtf_status infer_l2_loss(const dtf_inference *call) {
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32};
    return dtf_infer_dtypes(call, 0, 0, DTF_REALS);
}

static dtf_status infer_sum_like(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    dtf_shape both = call->inputs[0].shape;
    if (!dtf_shape_broadcast(&both, &call->inputs[1].shape) || !dtf_shape_compatible(&both, &call->inputs[0].shape))
        return dtf_invalid("cannot sum %s down to %s", dtf_infer_input_text(call, 0).chars,
                           dtf_infer_input_text(call, 1).chars);
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = call->inputs[1].shape};
    return DTF_OK;
}

// The inputs are dy, x and perhaps y, where dy and y must be what reducing x gives.
static dtf_status infer_reduce_grad(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, call->input_count - 1, DTF_REALS));
    dtf_spec y;
    DTF_TRY(
        dtf_infer_reduce(&(dtf_inference){call->params, 1, call->inputs + 1, call->input_names + 1, 1, .outputs = &y}));
    for (int i = 0; i < call->input_count; i += 2)
        if (!dtf_shape_compatible(&y.shape, &call->inputs[i].shape))
            return dtf_invalid("%s is no reduction of %s", dtf_infer_input_text(call, i).chars,
                               dtf_infer_input_text(call, 1).chars);
    call->outputs[0] = call->inputs[1];
    if (call->output_count > 1)
        call->outputs[1] = y;
    return DTF_OK;
}

DTF_DERIVE_FROM_INPUT(derive_sum, "SumGrad")
DTF_DERIVE_FROM_INPUT(derive_mean, "MeanGrad")
DTF_DERIVE_FROM_INPUT(derive_l2_loss, "Mul")

static void derive_max(dtf_gradient *gradient) {
    dtf_node *node = gradient->node;
    if (gradient->wanted[0])
        gradient->dx[0] = dtf_build(gradient->builder, "MaxGrad", json_incref(node->attrs), gradient->dy[0],
                                    node->inputs[0], (dtf_output){node, 0});
}

// --- Splitting

// Where an axis of x is in the result.
static int axis_after(const dtf_reduce_params *params, int rank, int axis) {
    int kept = 0;
    for (int earlier = 0; earlier < axis; earlier++)
        kept += params->keepdims || !is_reduced(params, rank, earlier);
    return is_reduced(params, rank, axis) ? DTF_PARTIAL : kept;
}

static bool cut_reduce(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[0] = cut->axis;
    cut->outputs[0] = axis_after(call->params, call->inputs[0].shape.rank, cut->axis);
    return true;
}

// The mean of integers is rounded, from a sum that their dtype may not hold.
static bool cut_mean(const dtf_inference *call, dtf_cut *cut) {
    return cut_reduce(call, cut) && (cut->outputs[0] >= 0 || call->inputs[0].dtype == DTF_FLOAT32);
}

static dtf_output over_term_count(const dtf_splitting *s, dtf_output value, dtf_whole_shape x) {
    DTF_AUTO_FREE dtf_outputs outlines = {0};
    json_t *terms = json_integer(1);
    for (int axis = 0; axis < x.shape->rank; axis++)
        if (is_reduced(s->whole->params, x.shape->rank, axis))
            terms = dtf_operate_on_sizes(DTF_SIZE_PRODUCT, terms, dtf_whole_span(x, axis, axis + 1, &outlines));
    return dtf_build(s->builder, "Div", NULL, value, dtf_build_real_size(s->builder, terms, &outlines));
}

static void split_mean(dtf_splitting *s) {
    if (s->cut->outputs[0] == DTF_PARTIAL)
        s->outputs[0] = over_term_count(s, dtf_build(s->builder, "Sum", json_incref(s->attrs), s->inputs[0]),
                                        dtf_whole_input(s, 0));
}

static void split_max(dtf_splitting *s) {
    if (s->cut->outputs[0] == DTF_PARTIAL)
        s->outputs[0] = dtf_build_combined(s->builder, "Maximum", NULL, NULL,
                                           dtf_build(s->builder, "Max", json_incref(s->attrs), s->inputs[0]));
}

static bool cut_argmax(const dtf_inference *call, dtf_cut *cut) {
    int along = dtf_axis_index(((const dtf_argmax_params *)call->params)->axis, call->inputs[0].shape.rank);
    cut->inputs[0] = cut->axis;
    cut->outputs[0] = cut->axis - (along < cut->axis);
    return cut->axis != along;
}

static bool cut_l2_loss(const dtf_inference *call, dtf_cut *cut) {
    return dtf_cut_alike(call, cut, 1, 0);
}

static bool cut_sum_like(const dtf_inference *call, dtf_cut *cut) {
    const dtf_shape *x = &call->inputs[0].shape, *like = &call->inputs[1].shape;
    int along = cut->inputs[0] = cut->axis + (cut->input ? x->rank - like->rank : 0);
    bool kept = along >= x->rank - like->rank && dtf_aligned_dim(like, x->rank, along) == x->dims[along];
    if (kept)
        cut->inputs[1] = cut->outputs[0] = along - (x->rank - like->rank);
    return kept || cut->input == 0;
}

static bool cut_reduce_grad(const dtf_inference *call, dtf_cut *cut) {
    int rank = call->inputs[1].shape.rank, along = cut->input == 1 ? cut->axis : 0;
    while (cut->input != 1 && along < rank && axis_after(call->params, rank, along) != cut->axis)
        along++;
    if (along == rank)
        return false;
    int after = axis_after(call->params, rank, along);
    for (int i = 0; i < call->input_count; i++)
        cut->inputs[i] = i == 1 ? along : after >= 0 ? after : DTF_WHOLE;
    for (int i = 0; i < call->output_count; i++)
        cut->outputs[i] = i == 0 ? along : after;
    return true;
}

static dtf_output spread(const dtf_splitting *s, dtf_output reduced) {
    return dtf_build(s->builder, "SumGrad", json_incref(s->attrs), reduced, s->inputs[1]);
}

static void split_mean_grad(dtf_splitting *s) {
    if (s->cut->inputs[0] == DTF_WHOLE)
        s->outputs[0] = spread(s, over_term_count(s, s->inputs[0], dtf_whole_input(s, 1)));
}

// Ties are counted over all slices.
static void split_max_grad(dtf_splitting *s) {
    if (s->cut->inputs[0] != DTF_WHOLE)
        return;
    dtf_builder *b = s->builder;
    dtf_output is_maximum = dtf_build(b, "Equal", NULL, s->inputs[1], spread(s, s->inputs[2]));
    dtf_output marks = dtf_build(b, "Cast", json_pack("{s:s}", "dtype", "float32"), is_maximum);
    s->outputs[1] = dtf_build_slice_sum(b, dtf_build(b, "Sum", json_incref(s->attrs), marks));
    s->outputs[0] = dtf_build(b, "Mul", NULL, marks, spread(s, dtf_build(b, "Div", NULL, s->inputs[0], s->outputs[1])));
}

const dtf_field dtf_reduce_fields[] = {
    {DTF_FIELD(dtf_reduce_params, axis, INTS)},
    {DTF_FIELD(dtf_reduce_params, keepdims, BOOL)},
    {0},
};

static const dtf_field argmax_fields[] = {
    {DTF_FIELD(dtf_argmax_params, axis, INT), .fallback = -1},
    {0},
};

#define AXES .fields = dtf_reduce_fields, .params_size = sizeof(dtf_reduce_params)

const dtf_op dtf_reduce_ops[] = {
    {"Sum", "x", "the sum over some axes", 1, 1, AXES, .infer = dtf_infer_reduce, .gradient = derive_sum,
     .cut = cut_reduce, .linear = 1},
    {"Mean", "x", "the mean over some axes", 1, 1, AXES, .infer = dtf_infer_reduce, .gradient = derive_mean,
     .cut = cut_mean, .split = split_mean},
    {"Max", "x", "the maximum over some axes", 1, 1, AXES, .infer = dtf_infer_reduce, .gradient = derive_max,
     .cut = cut_reduce, .split = split_max},
    {"ArgMax", "x", "the index of the first maximum along an axis", 1, 1, .fields = argmax_fields,
     .params_size = sizeof(dtf_argmax_params), .infer = infer_argmax, .cut = cut_argmax},
    {"L2Loss", "x", "half the sum of squares", 1, 1, .infer = infer_l2_loss, .gradient = derive_l2_loss,
     .cut = cut_l2_loss},
    {"SumLike", "x, like", "x summed over the axes along which `like` broadcasts to it", 2, 2, DTF_OP_INTERNAL,
     .infer = infer_sum_like, .cut = cut_sum_like, .shape_only = 2, .in_place = 1, .linear = 1},
    {"SumGrad", "dy, x", "the gradient of Sum", 2, 2, DTF_OP_INTERNAL, AXES, .infer = infer_reduce_grad,
     .cut = cut_reduce_grad, .shape_only = 2, .linear = 1},
    {"MeanGrad", "dy, x", "the gradient of Mean", 2, 2, DTF_OP_INTERNAL, AXES, .infer = infer_reduce_grad,
     .cut = cut_reduce_grad, .split = split_mean_grad, .shape_only = 2, .linear = 1},
    {"MaxGrad", "dy, x, y", "the gradient of Max, and the number of ties that share it", 3, 3, DTF_OP_INTERNAL, AXES,
     .count_outputs = dtf_two_outputs, .hidden_outputs = 1, .infer = infer_reduce_grad, .cut = cut_reduce_grad,
     .split = split_max_grad, .in_place = 2, .linear = 1},
    {0},
};
