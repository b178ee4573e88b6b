#include "ops/norm.h"

#include <math.h>

#include "ops/builder.h"
#include "ops/infer.h"

enum { MOVING_MEAN = 3, MOVING_VARIANCE = 4, DY = 2 };

// Output 0 is shaped as x, and so is input `like_x`. All other inputs and outputs have an element a channel.
static dtf_status infer_with(const dtf_inference *call, int like_x) {
    const dtf_shape *x = &call->inputs[0].shape;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    DTF_TRY(dtf_infer_min_rank(call, 0, 1));
    dtf_shape channels = {1, {x->dims[x->rank - 1]}};
    for (int i = 1; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, DTF_FLOAT32, i == like_x ? x : &channels));
    call->outputs[0] = call->inputs[0];
    for (int i = 1; i < call->output_count; i++)
        call->outputs[i] = call->inputs[1];
    return DTF_OK;
}

static dtf_status infer_norm(const dtf_inference *call) {
    return infer_with(call, 0);
}

static dtf_status infer_norm_grad(const dtf_inference *call) {
    return infer_with(call, DY);
}

static int count_batch_norm_outputs(const void *params, int input_count) {
    (void)params, (void)input_count;
    return DTF_BATCH_NORM_OUTPUTS;
}

static int count_grad_outputs(const void *params, int input_count) {
    (void)params, (void)input_count;
    return 3;
}

static void hand_out(dtf_gradient *g, dtf_output gradients) {
    for (int i = 0; i < 3; i++)
        if (g->wanted[i])
            g->dx[i] = dtf_port(gradients, i);
}

static void layer_norm_gradient(dtf_gradient *g) {
    const dtf_output *in = g->node->inputs;
    hand_out(g, dtf_build(g->builder, "LayerNormGrad", json_incref(g->node->attrs), in[0], in[1], g->dy[0]));
}

// The moving statistics get none: a gradient of zeros would expose them to the optimizer's weight decay.
static void batch_norm_gradient(dtf_gradient *g) {
    const dtf_output *in = g->node->inputs, y = {g->node, 0};
    if (g->wanted[0] || g->wanted[1] || g->wanted[2])
        hand_out(g, dtf_build(g->builder, "BatchNormGrad", json_incref(g->node->attrs), in[0], in[1], g->dy[0],
                              dtf_port(y, DTF_BATCH_NORM_MEAN), dtf_port(y, DTF_BATCH_NORM_INVERSE_STDDEV)));
}

static int batch_norm_increment(int input) {
    return input == MOVING_MEAN       ? DTF_BATCH_NORM_MEAN_INCREMENT
           : input == MOVING_VARIANCE ? DTF_BATCH_NORM_VARIANCE_INCREMENT
                                      : -1;
}

// LayerNorm takes only the last.
static const dtf_field fields[] = {
    {DTF_FIELD(dtf_norm_params, _training, BOOL)},
    {DTF_FIELD(dtf_norm_params, momentum, REAL), .fallback = 0.99, .max = 1},
    {DTF_FIELD(dtf_norm_params, epsilon, REAL), .fallback = 1e-3, .max = INFINITY},
    {0},
};

#define LAYER_NORM .min_inputs = 3, .max_inputs = 3, .fields = fields + 2, .params_size = sizeof(dtf_norm_params)
#define BATCH_NORM .min_inputs = 5, .max_inputs = 5, .fields = fields, .params_size = sizeof(dtf_norm_params)

const dtf_op dtf_norm_ops[] = {
    {
        .name = "LayerNorm",
        .inputs = "x, scale, offset",
        .summary = "normalizes the last axis, then scales and shifts it",
        LAYER_NORM,
        .infer = infer_norm,
        .gradient = layer_norm_gradient,
        .in_place = 1,
    },
    {
        .name = "LayerNormGrad",
        .inputs = "x, scale, dy",
        .summary = "the gradients of x, scale and offset",
        LAYER_NORM,
        .flags = DTF_OP_INTERNAL,
        .count_outputs = count_grad_outputs,
        .infer = infer_norm_grad,
        .in_place = 1 << DY,
    },
    {
        .name = "BatchNorm",
        .inputs = "x, scale, offset, moving_mean, moving_variance",
        .summary = "normalizes each channel over the batch, or outside training by its moving statistics",
        BATCH_NORM,
        .flags = DTF_OP_TRAINS,
        .count_outputs = count_batch_norm_outputs,
        .hidden_outputs = DTF_BATCH_NORM_OUTPUTS - 1,
        .infer = infer_norm,
        .gradient = batch_norm_gradient,
        .increment_for = batch_norm_increment,
    },
    {
        .name = "BatchNormGrad",
        .inputs = "x, scale, dy, mean, inverse_stddev",
        .summary = "the gradients of x, scale and offset",
        BATCH_NORM,
        .flags = DTF_OP_INTERNAL | DTF_OP_TRAINS,
        .count_outputs = count_grad_outputs,
        .infer = infer_norm_grad,
        .in_place = 1 << DY,
    },
    {0},
};
