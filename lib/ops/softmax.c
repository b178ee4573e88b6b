// The cross-entropies over classes keep their slope, for the gradient, as a hidden output.
#include "ops/softmax.h"

#include "ops/cut.h"
#include "ops/derive.h"
#include "ops/infer.h"

static dtf_shape without_classes(const dtf_shape *logits) {
    dtf_shape shape = *logits;
    shape.dims[--shape.rank] = 0;
    return shape;
}

static dtf_status infer_softmax(const dtf_inference *call) {
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    return dtf_infer_same_reals(call);
}

static dtf_status wrong_labels(const dtf_inference *call, const dtf_shape *expected) {
    return dtf_invalid("the logits %s need labels of shape %s, found %s", dtf_infer_input_text(call, 0).chars,
                       dtf_shape_text(expected).chars, dtf_infer_input_text(call, 1).chars);
}

static dtf_status infer_sigmoid_entropy(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_REALS));
    call->outputs[0] = call->inputs[0];
    if (!dtf_shape_merge(&call->outputs[0].shape, &call->inputs[1].shape))
        return wrong_labels(call, &call->inputs[0].shape);
    return DTF_OK;
}

static dtf_status infer_dense_entropy(const dtf_inference *call) {
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    DTF_TRY(infer_sigmoid_entropy(call));
    call->outputs[1] = call->outputs[0];
    call->outputs[0].shape = without_classes(&call->outputs[1].shape);
    return DTF_OK;
}

static dtf_status infer_sparse_entropy(const dtf_inference *call) {
    DTF_TRY_IN(dtf_infer_dtypes(call, 0, 0, DTF_REALS), "the logits");
    DTF_TRY_IN(dtf_infer_dtypes(call, 1, 1, DTF_INTEGERS), "the labels");
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    dtf_shape rows = without_classes(&call->inputs[0].shape);
    if (!dtf_shape_merge(&rows, &call->inputs[1].shape))
        return wrong_labels(call, &rows);
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = rows};
    call->outputs[1] = call->inputs[0];
    return DTF_OK;
}

static bool class_bound(const dtf_inference *call, int input, int64_t *most) {
    const dtf_shape *logits = &call->inputs[0].shape;
    int64_t classes = logits->dims[logits->rank - 1];
    *most = DTF_MAX(classes, 0) - 1;
    return input == 1 && classes >= 0;
}

static dtf_status infer_scale_rows(const dtf_inference *call) {
    DTF_TRY(dtf_infer_dtypes(call, 0, 1, DTF_REALS));
    DTF_TRY(dtf_infer_min_rank(call, 1, 1));
    dtf_shape rows = without_classes(&call->inputs[1].shape);
    if (!dtf_shape_compatible(&rows, &call->inputs[0].shape))
        return dtf_invalid("%s is not one factor for each row of %s", dtf_infer_input_text(call, 0).chars,
                           dtf_infer_input_text(call, 1).chars);
    call->outputs[0] = call->inputs[1];
    return DTF_OK;
}

// A masked row's zeros pass no gradient, so one op serves for both kinds.
static void derive_softmax(dtf_gradient *gradient) {
    dtf_output shares = {gradient->node, 0};
    if (gradient->wanted[0])
        gradient->dx[0] = dtf_build(gradient->builder, "SoftmaxGrad", NULL, gradient->dy[0], shares);
}

DTF_DERIVE_FROM_OUTPUT(derive_log_softmax, "LogSoftmaxGrad")

static void derive_class_entropy(dtf_gradient *gradient) {
    if (gradient->dy[0].node && gradient->wanted[0])
        gradient->dx[0] =
            dtf_build(gradient->builder, "ScaleRows", NULL, gradient->dy[0], (dtf_output){gradient->node, 1});
}

static void derive_dense_entropy(dtf_gradient *gradient) {
    derive_class_entropy(gradient);
    if (!gradient->wanted[1] || !gradient->dy[0].node ||
        !((const dtf_dense_entropy_params *)gradient->node->params)->_normalized)
        return;
    dtf_builder *b = gradient->builder;
    dtf_output logarithms = dtf_build(b, "LogSoftmax", NULL, gradient->node->inputs[0]);
    gradient->dx[1] = dtf_build(b, "ScaleRows", NULL, dtf_build(b, "Neg", NULL, gradient->dy[0]), logarithms);
}

static void derive_sigmoid_entropy(dtf_gradient *gradient) {
    const dtf_output *inputs = gradient->node->inputs;
    if (gradient->wanted[0])
        gradient->dx[0] =
            dtf_build(gradient->builder, "SigmoidCrossEntropyGrad", NULL, gradient->dy[0], inputs[0], inputs[1]);
}

// Inputs and outputs all start with the same axes, and the longest end with the classes.
static bool cut_rows(const dtf_inference *call, dtf_cut *cut) {
    int rank = DTF_MAX(call->inputs[0].shape.rank, call->outputs[0].shape.rank);
    return cut->axis < rank - 1 && dtf_cut_alike(call, cut, UINT32_MAX, UINT32_MAX);
}

static const dtf_field softmax_fields[] = {{DTF_FIELD(dtf_softmax_params, masked, BOOL)}, {0}};
static const dtf_field dense_entropy_fields[] = {{DTF_FIELD(dtf_dense_entropy_params, _normalized, BOOL)}, {0}};

#define ROWS .cut = cut_rows
#define EACH .cut = dtf_cut_elementwise
#define COSTLY .flops = dtf_flops_transcendental
#define OVER_CLASSES .count_outputs = dtf_two_outputs, .hidden_outputs = 1, ROWS, COSTLY

const dtf_op dtf_softmax_ops[] = {
    {"Softmax", "x", "exp(x) over its sum along the last axis", 1, 1, .fields = softmax_fields,
     .params_size = sizeof(dtf_softmax_params), .infer = infer_softmax, .gradient = derive_softmax, ROWS, COSTLY,
     .in_place = 1},
    {"LogSoftmax", "x", "the logarithm of Softmax", 1, 1, .infer = infer_softmax, .gradient = derive_log_softmax, ROWS,
     COSTLY, .in_place = 1},
    {"SparseSoftmaxCrossEntropy", "logits, labels", "the loss of each row of logits, given its class", 2, 2,
     OVER_CLASSES, .infer = infer_sparse_entropy, .gradient = derive_class_entropy, .bound = class_bound},
    {"SoftmaxCrossEntropy", "logits, labels", "the loss of each row of logits, given each class's probability", 2, 2,
     OVER_CLASSES, .fields = dense_entropy_fields, .params_size = sizeof(dtf_dense_entropy_params),
     .infer = infer_dense_entropy, .gradient = derive_dense_entropy},
    {"SigmoidCrossEntropy", "logits, labels", "the loss of each logit, given a label from 0 to 1", 2, 2,
     .infer = infer_sigmoid_entropy, .gradient = derive_sigmoid_entropy, EACH, COSTLY, .in_place = 3,
     .bound = dtf_bound_binary_labels},
    {"SoftmaxGrad", "dy, y", "the gradient of Softmax", 2, 2, DTF_OP_INTERNAL, .infer = infer_softmax, ROWS,
     .in_place = 3, .linear = 1},
    {"LogSoftmaxGrad", "dy, y", "the gradient of LogSoftmax", 2, 2, DTF_OP_INTERNAL, .infer = infer_softmax, ROWS,
     COSTLY, .in_place = 3, .linear = 1},
    {"ScaleRows", "factors, x", "each row of x times its own factor", 2, 2, DTF_OP_INTERNAL, .infer = infer_scale_rows,
     ROWS, .in_place = 2},
    {"SigmoidCrossEntropyGrad", "dy, logits, labels", "the gradient of SigmoidCrossEntropy", 3, 3, DTF_OP_INTERNAL,
     .infer = dtf_infer_same_reals, EACH, COSTLY, .in_place = 7, .bound = dtf_bound_binary_labels},
    {0},
};
