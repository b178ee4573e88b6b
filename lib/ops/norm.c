#include "ops/norm.h"

#include <math.h>

#include "ir/builder.h"
#include "ops/collective.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/outline.h"

enum { X, SCALE, OFFSET, MOVING_MEAN, MOVING_VARIANCE };
enum { DY = 2, MEAN, INVERSE_STDDEV };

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

static int batch_norm_increment(const void *params, int input) {
    if (((const dtf_norm_params *)params)->statistics == DTF_MOVING_STATISTICS || input < MOVING_MEAN)
        return -1;
    return input == MOVING_MEAN ? DTF_BATCH_NORM_MEAN_INCREMENT : DTF_BATCH_NORM_VARIANCE_INCREMENT;
}

static dtf_status prepare_batch_norm(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_norm_params *p = params;
    p->_training &= p->statistics != DTF_MOVING_STATISTICS;
    return DTF_OK;
}

// --- Splitting

static bool cut_with(const dtf_inference *call, dtf_cut *cut, uint32_t inputs) {
    return cut->axis < call->inputs[X].shape.rank - 1 && dtf_cut_alike(call, cut, inputs, 1);
}

static bool cut_layer_norm(const dtf_inference *call, dtf_cut *cut) {
    return cut_with(call, cut, 1 << X);
}

static bool cut_layer_norm_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut_with(call, cut, 1 << X | 1 << DY);
}

static bool cut_batch_norm(const dtf_inference *call, dtf_cut *cut) {
    cut->outputs[DTF_BATCH_NORM_MEAN] = cut->outputs[DTF_BATCH_NORM_INVERSE_STDDEV] = DTF_PRIVATE;
    return cut_with(call, cut, 1 << X);
}

// Only x decides, so that it is cut as it was when the statistics were taken.
static bool cut_batch_norm_grad(const dtf_inference *call, dtf_cut *cut) {
    cut->inputs[MEAN] = cut->inputs[INVERSE_STDDEV] = DTF_PRIVATE;
    return cut->input == X && cut_with(call, cut, 1 << X | 1 << DY);
}

static dtf_output apply(const dtf_splitting *s, const char *op, dtf_output a, dtf_output b) {
    return dtf_build(s->builder, op, NULL, a, b);
}

static dtf_output by_number(const dtf_splitting *s, const char *op, dtf_output a, double number) {
    return apply(s, op, a, dtf_build_scalar(s->builder, number));
}

// Divides by `sign` times the batch's rows, less `fewer`; but by no less than one row.
static dtf_output over_rows(const dtf_splitting *s, dtf_output a, int fewer, int sign) {
    DTF_AUTO_FREE dtf_outputs outlines = {0};
    json_t *rows = dtf_whole_span(dtf_whole_input(s, X), 0, s->whole->inputs[X].shape.rank - 1, &outlines);
    rows = dtf_operate_on_sizes(DTF_SIZE_SUM, rows, json_integer(-fewer));
    rows = dtf_operate_on_sizes(DTF_SIZE_MAX, rows, json_integer(1));
    rows = dtf_operate_on_sizes(DTF_SIZE_PRODUCT, rows, json_integer(sign));
    return apply(s, "Div", a, dtf_build_real_size(s->builder, rows, &outlines));
}

// The op as it is outside training, where it takes the statistics that it is given.
static dtf_output with_given_statistics(const dtf_splitting *s, const dtf_output *inputs) {
    return dtf_build_from(s->builder, s->op->name, dtf_attrs_with(s->attrs, "_training", json_false()), inputs, 5);
}

static void normalize_by_batch(dtf_splitting *s, const dtf_norm_params *params) {
    dtf_builder *b = s->builder;
    const dtf_output *in = s->inputs;
    dtf_output moments = dtf_build_combined(b, "MergeMoments", NULL, NULL, dtf_build(b, "Moments", NULL, in[X]));
    dtf_output parts = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", 3, "axis", 0),
                                 dtf_build(b, "Reshape", json_pack("{s:[i]}", "shape", -1), moments));
    dtf_output mean = dtf_port(parts, 1), variance = over_rows(s, dtf_port(parts, 2), 0, 1);
    dtf_output unbiased = over_rows(s, dtf_port(parts, 2), 1, 1);
    s->outputs[0] = with_given_statistics(s, (const dtf_output[]){in[X], in[SCALE], in[OFFSET], mean, variance});
    s->outputs[DTF_BATCH_NORM_MEAN_INCREMENT] =
        by_number(s, "Mul", apply(s, "Sub", mean, in[MOVING_MEAN]), 1 - params->momentum);
    s->outputs[DTF_BATCH_NORM_VARIANCE_INCREMENT] =
        by_number(s, "Mul", apply(s, "Sub", unbiased, in[MOVING_VARIANCE]), 1 - params->momentum);
    s->outputs[DTF_BATCH_NORM_MEAN] = mean;
    s->outputs[DTF_BATCH_NORM_INVERSE_STDDEV] =
        dtf_build(b, "Rsqrt", NULL, by_number(s, "Add", variance, params->epsilon));
}

static void normalize_by_slice(dtf_splitting *s) {
    dtf_output y = dtf_build_from(s->builder, s->op->name, json_incref(s->attrs), s->inputs, 5);
    dtf_output weight = dtf_build_from(s->builder, "SliceWeight", NULL, NULL, 0);
    for (int port = 0; port < DTF_BATCH_NORM_OUTPUTS; port++)
        s->outputs[port] =
            s->cut->outputs[port] == DTF_PARTIAL ? apply(s, "Mul", dtf_port(y, port), weight) : dtf_port(y, port);
}

static void split_batch_norm(dtf_splitting *s) {
    const dtf_norm_params *params = s->whole->params;
    if (!json_is_true(json_object_get(s->attrs, "_training")) || params->statistics == DTF_MOVING_STATISTICS)
        return;
    if (params->statistics == DTF_BATCH_STATISTICS)
        normalize_by_batch(s, params);
    else
        normalize_by_slice(s);
}

// Each element also reaches the loss through the statistics, by way of the whole batch's two channel gradients.
static void split_batch_norm_grad(dtf_splitting *s) {
    const dtf_norm_params *params = s->whole->params;
    if (!json_is_true(json_object_get(s->attrs, "_training")) || params->statistics != DTF_BATCH_STATISTICS)
        return;
    dtf_builder *b = s->builder;
    const dtf_output *in = s->inputs;
    dtf_output direct = with_given_statistics(s, in);
    s->outputs[SCALE] = dtf_port(direct, SCALE);
    s->outputs[OFFSET] = dtf_port(direct, OFFSET);
    dtf_output both = dtf_build(b, "Concat", json_pack("{s:i}", "axis", 0), s->outputs[SCALE], s->outputs[OFFSET]);
    dtf_output sums = dtf_build(b, "Split", json_pack("{s:i, s:i}", "num", 2, "axis", 0), dtf_build_slice_sum(b, both));
    dtf_output gain = over_rows(s, apply(s, "Mul", in[SCALE], in[INVERSE_STDDEV]), 0, -1);
    dtf_output slope = apply(s, "Mul", apply(s, "Mul", gain, sums), in[INVERSE_STDDEV]);
    dtf_output level = apply(s, "Mul", gain, dtf_port(sums, 1));
    dtf_output centred = apply(s, "Sub", in[X], in[MEAN]);
    s->outputs[X] = apply(s, "Add", direct, apply(s, "Add", apply(s, "Mul", centred, slope), level));
}

static const char *const statistics_names[] = {"batch", "slice", "moving", NULL};

// LayerNorm takes only the last.
static const dtf_field fields[] = {
    {DTF_FIELD(dtf_norm_params, _training, BOOL)},
    {DTF_FIELD(dtf_norm_params, statistics, CHOICE), .choices = statistics_names},
    {DTF_FIELD(dtf_norm_params, momentum, REAL), .fallback = 0.99, .max = 1},
    {DTF_FIELD(dtf_norm_params, epsilon, REAL), .fallback = 1e-3, .max = INFINITY},
    {0},
};

#define LAYER_NORM .min_inputs = 3, .max_inputs = 3, .fields = fields + 3, .params_size = sizeof(dtf_norm_params)
#define BATCH_NORM \
    .min_inputs = 5, .max_inputs = 5, .fields = fields, .params_size = sizeof(dtf_norm_params), \
    .prepare = prepare_batch_norm

const dtf_op dtf_norm_ops[] = {
    {
        .name = "LayerNorm",
        .inputs = "x, scale, offset",
        .summary = "normalizes the last axis, then scales and shifts it",
        LAYER_NORM,
        .infer = infer_norm,
        .gradient = layer_norm_gradient,
        .cut = cut_layer_norm,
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
        .cut = cut_layer_norm_grad,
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
        .cut = cut_batch_norm,
        .split = split_batch_norm,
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
        .cut = cut_batch_norm_grad,
        .split = split_batch_norm_grad,
        .in_place = 1 << DY,
    },
    {0},
};
