#include "ops/reduce.h"

#include <inttypes.h>

#include "ops/derive.h"
#include "ops/infer.h"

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

static dtf_status infer_reduce(const dtf_inference *call) {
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
    DTF_TRY(infer_reduce(&(dtf_inference){call->params, 1, call->inputs + 1, call->input_names + 1, 1, &y}));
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

static const dtf_field reduce_fields[] = {
    {DTF_FIELD(dtf_reduce_params, axis, INTS)},
    {DTF_FIELD(dtf_reduce_params, keepdims, BOOL)},
    {0},
};

static const dtf_field argmax_fields[] = {
    {DTF_FIELD(dtf_argmax_params, axis, INT), .fallback = -1},
    {0},
};

#define AXES .fields = reduce_fields, .params_size = sizeof(dtf_reduce_params)

const dtf_op dtf_reduce_ops[] = {
    {"Sum", "x", "the sum over some axes", 1, 1, AXES, .infer = infer_reduce, .gradient = derive_sum},
    {"Mean", "x", "the mean over some axes", 1, 1, AXES, .infer = infer_reduce, .gradient = derive_mean},
    {"Max", "x", "the maximum over some axes", 1, 1, AXES, .infer = infer_reduce, .gradient = derive_max},
    {"ArgMax", "x", "the index of the first maximum along an axis", 1, 1, .fields = argmax_fields,
     .params_size = sizeof(dtf_argmax_params), .infer = infer_argmax},
    {"L2Loss", "x", "half the sum of squares", 1, 1, .infer = infer_l2_loss, .gradient = derive_l2_loss},
    {"SumLike", "x, like", "x summed over the axes along which `like` broadcasts to it", 2, 2, DTF_OP_INTERNAL,
     .infer = infer_sum_like, .shape_only = 2, .in_place = 1},
    {"SumGrad", "dy, x", "the gradient of Sum", 2, 2, DTF_OP_INTERNAL, AXES, .infer = infer_reduce_grad,
     .shape_only = 2},
    {"MeanGrad", "dy, x", "the gradient of Mean", 2, 2, DTF_OP_INTERNAL, AXES, .infer = infer_reduce_grad,
     .shape_only = 2},
    {"MaxGrad", "dy, x, y", "the gradient of Max, and the number of ties that share it", 3, 3, DTF_OP_INTERNAL, AXES,
     .count_outputs = dtf_two_outputs, .hidden_outputs = 1, .infer = infer_reduce_grad, .in_place = 2},
    {0},
};
