// Layers that are made of other ops. Channels come last.
#include <float.h>
#include <inttypes.h>

#include "ops/compose.h"
#include "ops/infer.h"
#include "ops/window.h"

// --- Conv1D, as a Conv2D of images with one row

typedef struct {
    int64_t stride, dilation, groups;
    dtf_padding padding;
    dtf_ints paddings;
    dtf_filter_layout filter_layout;
} conv_params;

static const char *const padding_names[] = {"VALID", "SAME", "SAME_LOWER", NULL};
static const char *const layout_names[] = {"WIO", "OIW", NULL};

static dtf_status prepare_conv(void *untyped, dtf_arena *arena) {
    (void)arena;
    const conv_params *p = untyped;
    if (p->paddings.given && p->paddings.count != 2)
        return dtf_invalid("\"paddings\": expected 2 integers, [before, after], found %d", p->paddings.count);
    return DTF_OK;
}

static dtf_status infer_conv(const dtf_inference *call) {
    const conv_params *p = call->params;
    const dtf_shape *x = &call->inputs[0].shape, *filter = &call->inputs[1].shape;
    bool width_first = p->filter_layout == DTF_FILTER_HWIO;
    int64_t width = filter->dims[width_first ? 0 : 2], out = filter->dims[width_first ? 2 : 0];
    if (call->inputs[0].dtype != DTF_FLOAT32 || x->rank != 3)
        return dtf_infer_unexpected(call, 0, "float32 of shape [batch, length, channels]");
    if (call->inputs[1].dtype != DTF_FLOAT32 || filter->rank != 3 || width == 0)
        return dtf_infer_unexpected(call, 1, "a float32 filter of shape [%s]",
                                    width_first ? "width, in channels, out channels"
                                                : "out channels, in channels, width");
    if (out > 0 && out % p->groups)
        return dtf_infer_unexpected(call, 1, "a filter whose out channels make %" PRId64 " equal groups", p->groups);
    if (x->dims[2] >= 0 && filter->dims[1] >= 0 &&
        (x->dims[2] % p->groups || x->dims[2] / p->groups != filter->dims[1]))
        return dtf_infer_unexpected(call, 1, "a filter for %sthe channels of %s",
                                    p->groups > 1 ? "one equal group of " : "", dtf_infer_input_text(call, 0).chars);
    double reach = (double)(width - 1) * (double)p->dilation + 1;
    if (p->padding == DTF_PADDING_VALID && x->dims[1] >= 0 &&
        (double)(x->dims[1] + p->paddings.values[0] + p->paddings.values[1]) < reach)
        return dtf_infer_unexpected(call, 0, "a length that holds the window of %.0f, or more padding", reach);
    return DTF_OK;
}

static void convolve(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const conv_params *p = c->params;
    bool width_first = p->filter_layout == DTF_FILTER_HWIO;
    json_t *attrs = json_pack("{s:[i, I], s:[i, I], s:I, s:s, s:s}", "strides", 1, (json_int_t)p->stride, "dilations",
                              1, (json_int_t)p->dilation, "groups", (json_int_t)p->groups, "padding",
                              padding_names[p->padding], "filter_layout", width_first ? "HWIO" : "OIHW");
    if (p->paddings.given)
        json_object_set_new(attrs, "paddings", json_pack("[[i, i], O]", 0, 0, json_object_get(c->attrs, "paddings")));
    dtf_output images = dtf_build_unsqueeze(b, c->inputs[0], 1);
    dtf_output filter = dtf_build_unsqueeze(b, c->inputs[1], width_first ? 0 : 2);
    c->result = dtf_build_squeeze(b, dtf_build(b, "Conv2D", attrs, images, filter), 1);
}

// --- GroupNorm and RmsNorm

typedef struct {
    int64_t groups;
    double epsilon;
} norm_params;

// The inputs after x have an element a channel.
static dtf_status check_channels(const dtf_inference *call, int least_rank) {
    const dtf_shape *x = &call->inputs[0].shape;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_REALS));
    DTF_TRY(dtf_infer_min_rank(call, 0, least_rank));
    for (int i = 1; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, DTF_FLOAT32, &(dtf_shape){1, {x->dims[x->rank - 1]}}));
    return DTF_OK;
}

static dtf_status infer_rms_norm(const dtf_inference *call) {
    return check_channels(call, 1);
}

static dtf_status infer_of_examples(const dtf_inference *call) {
    return check_channels(call, 2);
}

static dtf_status infer_group_norm(const dtf_inference *call) {
    const dtf_shape *x = &call->inputs[0].shape;
    int64_t groups = ((const norm_params *)call->params)->groups;
    DTF_TRY(infer_of_examples(call));
    if (DTF_MAX(x->dims[x->rank - 1], 0) % groups)
        return dtf_infer_unexpected(call, 0, "channels that make %" PRId64 " equal groups", groups);
    return DTF_OK;
}

static dtf_output mean_along(dtf_builder *b, dtf_output x, int axis) {
    return dtf_build(b, "Mean", json_pack("{s:i, s:b}", "axis", axis, "keepdims", true), x);
}

static dtf_output inverse_root(const dtf_composition *c, dtf_output mean_square) {
    double epsilon = ((const norm_params *)c->params)->epsilon;
    return dtf_build(c->builder, "Rsqrt", NULL, dtf_build_by_number(c->builder, "Add", mean_square, epsilon));
}

// As [examples, cells, channels].
static dtf_output by_cell(dtf_builder *b, dtf_output x) {
    dtf_sizes own = dtf_sizes_of(b, x);
    dtf_sizes shape = {3, {own.of[0], dtf_sizes_span(b, &own, 1, own.rank - 1), own.of[own.rank - 1]}};
    return dtf_build_reshape(b, x, &shape);
}

// Each channel gets its group's mean, so that the loops over x run along all the channels and not along one group's.
static dtf_output group_means(const dtf_composition *c, dtf_output cells) {
    dtf_builder *b = c->builder;
    const dtf_size *groups = dtf_size_number(b, (double)((const norm_params *)c->params)->groups);
    const dtf_size *examples = dtf_size_of(b, cells, 0), *channels = dtf_size_of(b, cells, 2);
    dtf_sizes grouped = {3, {examples, groups, dtf_size_quotient(b, channels, groups)}};
    dtf_output means = mean_along(b, cells, 1);
    if (dtf_size_is(grouped.of[2], 1))
        return means;
    means = dtf_build_widen(b, mean_along(b, dtf_build_reshape(b, means, &grouped), 2), 2, grouped.of[2]);
    return dtf_build_reshape(b, means, &(dtf_sizes){3, {examples, dtf_size_number(b, 1), channels}});
}

// The mean is taken away before anything is squared or scaled, so a large one costs no digits.
static void group_norm(dtf_composition *c) {
    dtf_builder *b = c->builder;
    dtf_output cells = by_cell(b, c->inputs[0]);
    dtf_output centred = dtf_build_binary(b, "Sub", cells, group_means(c, cells));
    dtf_output variance = group_means(c, dtf_build(b, "Square", NULL, centred));
    dtf_output gain = dtf_build_binary(b, "Mul", inverse_root(c, variance), c->inputs[1]);
    dtf_output y = dtf_build_binary(b, "Add", dtf_build_binary(b, "Mul", centred, gain), c->inputs[2]);
    dtf_sizes shape = dtf_sizes_of(b, c->inputs[0]);
    c->result = dtf_build_reshape(b, y, &shape);
}

static void rms_norm(dtf_composition *c) {
    dtf_builder *b = c->builder;
    dtf_output x = c->inputs[0], factors = inverse_root(c, mean_along(b, dtf_build(b, "Square", NULL, x), -1));
    c->result = dtf_build_binary(b, "Mul", dtf_build_binary(b, "Mul", x, factors), c->inputs[1]);
}

// --- LocalResponseNorm

typedef struct {
    int64_t size;
    double alpha, beta, bias;
} response_params;

// The usual exponent needs only two roots, which are much faster.
static dtf_output inverse_power(dtf_builder *b, dtf_output base, double exponent) {
    if (exponent != 0.75)
        return dtf_build_by_number(b, "Pow", base, -exponent);
    dtf_output root = dtf_build(b, "Rsqrt", NULL, base);
    return dtf_build_binary(b, "Mul", root, dtf_build(b, "Sqrt", NULL, root));
}

// A pool slides over the channels as if they were the width, and over all cells at once as if those were channels.
static void local_response_norm(dtf_composition *c) {
    dtf_builder *b = c->builder;
    const response_params *p = c->params;
    json_int_t size = p->size;
    json_t *window = json_pack("{s:[i, I], s:i, s:[[i, i], [I, I]], s:b}", "ksize", 1, size, "strides", 1, "paddings",
                               0, 0, (size - 1) / 2, size / 2, "count_padding", true);
    dtf_output x = c->inputs[0], squares = dtf_build_move_axis(b, by_cell(b, dtf_build(b, "Square", NULL, x)), 2, 1);
    dtf_output means = dtf_build(b, "AvgPool", window, dtf_build_unsqueeze(b, squares, 1));
    dtf_sizes shape = dtf_sizes_of(b, x);
    means = dtf_build_reshape(b, dtf_build_move_axis(b, means, 2, 3), &shape);
    dtf_output base = dtf_build_by_number(b, "Add", dtf_build_by_number(b, "Mul", means, p->alpha), p->bias);
    c->result = dtf_build_binary(b, "Mul", x, inverse_power(b, base, p->beta));
}

#define COUNT_FIELD(type, member) DTF_FIELD(type, member, INT), .min = 1, .max = INT32_MAX
#define FLOAT_FIELD(type, member, least) DTF_FIELD(type, member, REAL), .min = (least), .max = FLT_MAX

static const dtf_field conv_fields[] = {
    {COUNT_FIELD(conv_params, stride), .fallback = 1},
    {DTF_FIELD(conv_params, padding, CHOICE), .choices = padding_names},
    {DTF_FIELD(conv_params, paddings, INTS), .max = INT32_MAX},
    {COUNT_FIELD(conv_params, dilation), .fallback = 1},
    {COUNT_FIELD(conv_params, groups), .fallback = 1},
    {DTF_FIELD(conv_params, filter_layout, CHOICE), .choices = layout_names},
    {0},
};

static const dtf_field group_fields[] = {
    {COUNT_FIELD(norm_params, groups), .required = true},
    {FLOAT_FIELD(norm_params, epsilon, 0), .fallback = 1e-5},
    {0},
};

static const dtf_field rms_fields[] = {{FLOAT_FIELD(norm_params, epsilon, 0), .fallback = 1e-6}, {0}};

static const dtf_field response_fields[] = {
    {COUNT_FIELD(response_params, size), .required = true},
    {FLOAT_FIELD(response_params, alpha, -FLT_MAX), .fallback = 1e-4},
    {FLOAT_FIELD(response_params, beta, -FLT_MAX), .fallback = 0.75},
    {FLOAT_FIELD(response_params, bias, -FLT_MAX), .fallback = 1},
    {0},
};

const dtf_op dtf_layer_ops[] = {
    {"Conv1D", "x, filter", "the convolution of sequences", 2, 2, .fields = conv_fields,
     .params_size = sizeof(conv_params), .prepare = prepare_conv, .infer = infer_conv, .compose = convolve},
    {"GroupNorm", "x, scale, offset", "normalizes each example's groups of channels, then scales and shifts them", 3, 3,
     .fields = group_fields, .params_size = sizeof(norm_params), .infer = infer_group_norm, .compose = group_norm},
    {"RmsNorm", "x, scale", "x over the root mean square of its last axis, then scaled", 2, 2, .fields = rms_fields,
     .params_size = sizeof(norm_params), .infer = infer_rms_norm, .compose = rms_norm},
    {"LocalResponseNorm", "x", "x over a power of the mean square of neighbouring channels", 1, 1, DTF_MODELS_ONLY,
     .fields = response_fields, .params_size = sizeof(response_params), .infer = infer_of_examples,
     .compose = local_response_norm},
    {0},
};
