// Convolutions and pools: their attributes, shapes, gradients and split rules.
#include <inttypes.h>

#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"
#include "ops/window.h"

// One number stands for both axes.
static dtf_status complete_pair(const char *key, dtf_ints *pair, const int64_t fallback[2]) {
    if (!pair->given)
        *pair = (dtf_ints){.count = 2, .values = {fallback[0], fallback[1]}};
    if (pair->count == 1)
        pair->values[pair->count++] = pair->values[0];
    if (pair->count != 2)
        return dtf_invalid("\"%s\": expected 2 integers, [height, width], found %d", key, pair->count);
    return DTF_OK;
}

static dtf_status read_paddings(dtf_window_params *p) {
    if (p->padding != DTF_PADDING_VALID)
        return dtf_invalid("\"paddings\" cannot be given with SAME or SAME_LOWER \"padding\"");
    bool valid = json_array_size(p->paddings) == 2;
    for (size_t axis = 0; valid && axis < 2; axis++) {
        const json_t *pair = json_array_get(p->paddings, axis);
        valid = json_array_size(pair) == 2 && dtf_json_to_int(json_array_get(pair, 0), &p->before[axis]) &&
                dtf_json_to_int(json_array_get(pair, 1), &p->after[axis]) &&
                DTF_MIN(p->before[axis], p->after[axis]) >= 0 && DTF_MAX(p->before[axis], p->after[axis]) <= INT32_MAX;
    }
    if (!valid)
        return dtf_invalid("\"paddings\": expected [[top, bottom], [left, right]], integers from 0 to %d", INT32_MAX);
    return DTF_OK;
}

static dtf_status prepare_window(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_window_params *p = params;
    p->groups = DTF_MAX(p->groups, 1);
    DTF_TRY(complete_pair("ksize", &p->ksize, (const int64_t[]){1, 1}));
    if (p->ksize.values[0] * p->ksize.values[1] > INT32_MAX)
        return dtf_invalid("\"ksize\": a window has at most %d cells", INT32_MAX);
    DTF_TRY(complete_pair("strides", &p->strides, p->ksize.values));
    DTF_TRY(complete_pair("dilations", &p->dilations, (const int64_t[]){1, 1}));
    DTF_TRY(complete_pair("output_padding", &p->output_padding, (const int64_t[]){0, 0}));
    return p->paddings ? read_paddings(p) : DTF_OK;
}

static dtf_status check_reach(const dtf_window_params *p, const int64_t size[2]) {
    for (int axis = 0; axis < 2; axis++)
        if (size[axis] > 0 && size[axis] - 1 > (INT32_MAX - 1) / p->dilations.values[axis])
            return dtf_invalid("a window reaches over at most %d cells along an axis", INT32_MAX);
    return DTF_OK;
}

static dtf_status prepare_pool(void *params, dtf_arena *arena) {
    const dtf_window_params *p = params;
    DTF_TRY(prepare_window(params, arena));
    DTF_TRY(check_reach(p, p->ksize.values));
    for (int axis = 0; axis < 2; axis++) {
        int64_t most = (p->ksize.values[axis] - 1) * p->dilations.values[axis];
        if (DTF_MAX(p->before[axis], p->after[axis]) > most)
            return dtf_invalid("\"paddings\": expected at most %" PRId64 " on a side of the %s, less than the window",
                               most, axis ? "width" : "height");
    }
    return DTF_OK;
}

static dtf_status check_images(const dtf_inference *call) {
    if (call->inputs[0].dtype != DTF_FLOAT32 || call->inputs[0].shape.rank != 4)
        return dtf_infer_unexpected(call, 0, "float32 images of shape [batch, height, width, channels]");
    return DTF_OK;
}

static dtf_status infer_window(const dtf_inference *call, const dtf_shape *filter) {
    const dtf_window_params *p = call->params;
    DTF_TRY(check_images(call));
    dtf_window w = dtf_window_of(p, &call->inputs[0].shape, filter);
    for (int axis = 0; axis < 2 && p->padding == DTF_PADDING_VALID; axis++) {
        if (!filter && w.in[axis] == 0 && w.out[axis] > 0)
            return dtf_infer_unexpected(call, 0, "images that have cells to pool");
        if (w.out[axis] == 0)
            return dtf_infer_unexpected(call, 0, "images that hold the %" PRId64 " by %" PRId64 " window, or %s",
                                        w.size[0] > 0 ? dtf_window_reach(&w, 0) : w.size[0],
                                        w.size[1] > 0 ? dtf_window_reach(&w, 1) : w.size[1],
                                        p->paddings ? "more \"paddings\"" : "\"SAME\" padding");
    }
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {4, {w.batch, w.out[0], w.out[1], w.out_channels}}};
    return DTF_OK;
}

// Gives the filter's shape as HWIO.
static dtf_status check_filter(const dtf_inference *call, bool transposed, dtf_shape *hwio) {
    static const char *const axes[2][2] = {
        {"height, width, in channels, out channels", "out channels, in channels, height, width"},
        {"height, width, out channels, in channels", "in channels, out channels, height, width"},
    };
    const dtf_window_params *p = call->params;
    *hwio = dtf_filter_as_hwio(p, &call->inputs[1].shape);
    if (call->inputs[1].dtype != DTF_FLOAT32 || call->inputs[1].shape.rank != 4 || !hwio->dims[0] || !hwio->dims[1])
        return dtf_infer_unexpected(call, 1, "a float32 filter of shape [%s]", axes[transposed][p->filter_layout]);
    if (hwio->dims[3] > 0 && hwio->dims[3] % p->groups)
        return dtf_infer_unexpected(call, 1, "a filter whose %s channels make %" PRId64 " equal groups",
                                    transposed ? "in" : "out", p->groups);
    if (hwio->dims[2] > DTF_MAX_TENSOR_BYTES / p->groups)
        return dtf_infer_unexpected(call, 1, "a filter with at most 2^48 channels in all groups");
    return check_reach(p, hwio->dims);
}

// `taken` is the number that the filter is for.
static dtf_status check_channels(const dtf_inference *call, int64_t taken, int64_t groups) {
    const dtf_shape *x = &call->inputs[0].shape;
    if (x->dims[3] == taken || x->dims[3] < 0 || taken < 0)
        return DTF_OK;
    if (groups > 1)
        return dtf_infer_unexpected(
            call, 1, "a filter for one of %" PRId64 " equal groups of the %" PRId64 " channels of %s from \"%s\"",
            groups, x->dims[3], dtf_shape_text(x).chars, call->input_names[0]);
    return dtf_infer_unexpected(call, 1, "a filter for the %" PRId64 " channels of %s from \"%s\"", x->dims[3],
                                dtf_shape_text(x).chars, call->input_names[0]);
}

static dtf_status infer_conv(const dtf_inference *call) {
    int64_t groups = ((const dtf_window_params *)call->params)->groups;
    dtf_shape hwio;
    DTF_TRY(check_filter(call, false, &hwio));
    DTF_TRY(infer_window(call, &call->inputs[1].shape));
    return check_channels(call, dtf_dim_product(hwio.dims[2], groups), groups);
}

static dtf_status infer_transposed(const dtf_inference *call) {
    const dtf_window_params *p = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    dtf_shape hwio;
    DTF_TRY(check_filter(call, true, &hwio));
    DTF_TRY(check_images(call));
    DTF_TRY(check_channels(call, hwio.dims[3], 1));
    for (int axis = 0; axis < 2; axis++)
        if (x->dims[1 + axis] > DTF_MAX_TENSOR_BYTES / p->strides.values[axis])
            return dtf_infer_unexpected(call, 0, "images that the strides widen to at most 2^48 cells");
    dtf_window w = dtf_window_of_transposed(p, x, &call->inputs[1].shape);
    if (p->padding == DTF_PADDING_VALID && (w.in[0] == 0 || w.in[1] == 0))
        return dtf_infer_unexpected(call, 0, "images of whose result the \"paddings\" leave a cell");
    call->outputs[0] = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {4, {w.batch, w.in[0], w.in[1], w.in_channels}}};
    return DTF_OK;
}

static dtf_status infer_conv_grad(const dtf_inference *call, dtf_status (*forward)(const dtf_inference *), int of) {
    DTF_TRY(forward(call));
    DTF_TRY(dtf_infer_spec(call, 2, DTF_FLOAT32, &call->outputs[0].shape));
    call->outputs[0] = call->inputs[of];
    return DTF_OK;
}

static dtf_status infer_conv_input_grad(const dtf_inference *call) {
    return infer_conv_grad(call, infer_conv, 0);
}

static dtf_status infer_conv_filter_grad(const dtf_inference *call) {
    return infer_conv_grad(call, infer_conv, 1);
}

static dtf_status infer_transposed_input_grad(const dtf_inference *call) {
    return infer_conv_grad(call, infer_transposed, 0);
}

static dtf_status infer_transposed_filter_grad(const dtf_inference *call) {
    return infer_conv_grad(call, infer_transposed, 1);
}

static void derive_by(dtf_gradient *g, const char *input_op, const char *filter_op) {
    const dtf_output *in = g->node->inputs;
    // The filter's comes first, so that it travels while the rest is computed.
    for (int i = 1; i >= 0; i--)
        if (g->wanted[i])
            g->dx[i] =
                dtf_build(g->builder, i ? filter_op : input_op, json_incref(g->node->attrs), in[0], in[1], g->dy[0]);
}

static void conv_gradient(dtf_gradient *g) {
    derive_by(g, "Conv2DInputGrad", "Conv2DFilterGrad");
}

static void transposed_gradient(dtf_gradient *g) {
    derive_by(g, "Conv2DTransposeInputGrad", "Conv2DTransposeFilterGrad");
}

// Each of these pixels meets the whole filter.
static double flops_for(const dtf_inference *call, dtf_shape pixels) {
    pixels.rank--;
    return 2 * dtf_shape_work(&pixels) * dtf_shape_work(&call->inputs[1].shape);
}

static double conv_flops(const dtf_inference *call) {
    return flops_for(call, call->input_count == 2 ? call->outputs[0].shape : call->inputs[2].shape);
}

static double transposed_flops(const dtf_inference *call) {
    return flops_for(call, call->inputs[0].shape);
}

static double pool_flops(const dtf_inference *call) {
    const dtf_spec *y = call->input_count == 1 ? &call->outputs[0] : &call->inputs[1];
    const int64_t *size = ((const dtf_window_params *)call->params)->ksize.values;
    return dtf_shape_work(&y->shape) * (double)(size[0] * size[1]);
}

static dtf_status infer_pool(const dtf_inference *call) {
    DTF_TRY(infer_window(call, NULL));
    if (call->output_count == 2)
        call->outputs[1] = (dtf_spec){.dtype = DTF_INT32, .shape = call->outputs[0].shape};
    return DTF_OK;
}

static dtf_status infer_pool_grad(const dtf_inference *call) {
    DTF_TRY(infer_pool(call));
    for (int i = 1; i < call->input_count; i++)
        DTF_TRY(dtf_infer_spec(call, i, i == 1 ? DTF_FLOAT32 : DTF_INT32, &call->outputs[0].shape));
    call->outputs[0] = call->inputs[0];
    return DTF_OK;
}

static dtf_status infer_pooled_conv(const dtf_inference *call) {
    dtf_spec convolved = {0};
    dtf_inference conv = *call, pool = *call;
    conv.outputs = &convolved;
    pool.inputs = &convolved;
    pool.params = &((const dtf_pooled_conv_params *)call->params)->pooling;
    DTF_TRY(infer_conv(&conv));
    return infer_pool(&pool);
}

static dtf_status infer_pooled_conv_filter_grad(const dtf_inference *call) {
    DTF_TRY(infer_pooled_conv(call));
    DTF_TRY(dtf_infer_spec(call, 3, DTF_INT32, &call->outputs[0].shape));
    return infer_conv_grad(call, infer_pooled_conv, 1);
}

static double pooled_conv_flops(const dtf_inference *call) {
    dtf_window w = dtf_window_of(call->params, &call->inputs[0].shape, &call->inputs[1].shape);
    return flops_for(call, (dtf_shape){4, {w.batch, w.out[0], w.out[1], w.out_channels}});
}

static void max_pool_gradient(dtf_gradient *g) {
    dtf_output cells = {g->node, 1};
    g->dx[0] = dtf_build(g->builder, "MaxPoolGrad", json_incref(g->node->attrs), g->node->inputs[0], g->dy[0], cells);
}

static void avg_pool_gradient(dtf_gradient *g) {
    g->dx[0] = dtf_build(g->builder, "AvgPoolGrad", json_incref(g->node->attrs), g->node->inputs[0], g->dy[0]);
}

static bool cut_conv(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, 1 << 0 | 1 << 2, 1);
}

static bool cut_conv_filter_grad(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, 1 << 0 | 1 << 2, 0);
}

static bool cut_pool(const dtf_inference *call, dtf_cut *cut) {
    return cut->axis == 0 && dtf_cut_alike(call, cut, UINT32_MAX, UINT32_MAX);
}

static const char *const padding_names[] = {"VALID", "SAME", "SAME_LOWER", NULL};
static const char *const layout_names[] = {"HWIO", "OIHW", NULL};

// clang-format off
#define PAIR_FIELD(member) {DTF_FIELD(dtf_window_params, member, INTS), .min = 1, .max = INT32_MAX}
#define WINDOW_FIELDS \
    PAIR_FIELD(strides), \
    {DTF_FIELD(dtf_window_params, padding, CHOICE), .choices = padding_names}, \
    {DTF_FIELD(dtf_window_params, paddings, JSON)}
#define CONV_FIELDS \
    WINDOW_FIELDS, \
    PAIR_FIELD(dilations), \
    {DTF_FIELD(dtf_window_params, groups, INT), .fallback = 1, .min = 1, .max = INT32_MAX}, \
    {DTF_FIELD(dtf_window_params, filter_layout, CHOICE), .choices = layout_names}
#define POOL_FIELDS \
    {DTF_FIELD(dtf_window_params, ksize, INTS), .required = true, .min = 1, .max = INT32_MAX}, \
    WINDOW_FIELDS, \
    {DTF_FIELD(dtf_window_params, ceil_mode, BOOL)}
// clang-format on

static const dtf_field conv_fields[] = {CONV_FIELDS, {0}};
static const dtf_field transposed_fields[] = {
    CONV_FIELDS, {DTF_FIELD(dtf_window_params, output_padding, INTS), .max = INT32_MAX}, {0}};
static const dtf_field max_pool_fields[] = {POOL_FIELDS, PAIR_FIELD(dilations), {0}};
static const dtf_field avg_pool_fields[] = {POOL_FIELDS, {DTF_FIELD(dtf_window_params, count_padding, BOOL)}, {0}};
static const dtf_field pooled_conv_fields[] = {
    CONV_FIELDS, {DTF_FIELD(dtf_pooled_conv_params, pool, JSON), .required = true}, {0}};

static dtf_status prepare_pooled_conv(void *params, dtf_arena *arena) {
    dtf_pooled_conv_params *p = params;
    DTF_TRY(prepare_window(&p->conv, arena));
    DTF_TRY_IN(dtf_fields_parse(max_pool_fields, p->pool, &p->pooling), "\"pool\"");
    return prepare_pool(&p->pooling, arena);
}

#define POOLED_CONVOLUTION(input_count) \
    .min_inputs = (input_count), .max_inputs = (input_count), .fields = pooled_conv_fields, \
    .params_size = sizeof(dtf_pooled_conv_params), .prepare = prepare_pooled_conv, .flops = pooled_conv_flops, \
    .flags = DTF_OP_INTERNAL | DTF_OP_HOST
#define WINDOW(input_count, attributes) \
    .min_inputs = (input_count), .max_inputs = (input_count), .fields = (attributes), \
    .params_size = sizeof(dtf_window_params)
#define CONVOLUTION(input_count) WINDOW(input_count, conv_fields), .prepare = prepare_window, .flops = conv_flops
#define TRANSPOSED(input_count) \
    WINDOW(input_count, transposed_fields), .prepare = prepare_window, .flops = transposed_flops
#define POOLING(input_count, attributes) \
    WINDOW(input_count, attributes), .prepare = prepare_pool, .flops = pool_flops, .cut = cut_pool

const dtf_op dtf_window_ops[] = {
    {
        .name = "Conv2D",
        .inputs = "x, filter",
        .summary = "convolves NHWC images with an HWIO or OIHW filter",
        CONVOLUTION(2),
        .infer = infer_conv,
        .gradient = conv_gradient,
        .cut = cut_conv,
    },
    {
        .name = "Conv2DInputGrad",
        .inputs = "x, filter, dy",
        .summary = "the gradient of a convolution's images",
        CONVOLUTION(3),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_conv_input_grad,
        .cut = cut_conv,
        .shape_only = 1 << 0,
    },
    {
        .name = "Conv2DFilterGrad",
        .inputs = "x, filter, dy",
        .summary = "the gradient of a convolution's filter",
        CONVOLUTION(3),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_conv_filter_grad,
        .cut = cut_conv_filter_grad,
        .shape_only = 1 << 1,
    },
    {
        .name = "Conv2DTranspose",
        .inputs = "x, filter",
        .summary = "the transpose of a Conv2D with that filter, which enlarges NHWC images",
        TRANSPOSED(2),
        .infer = infer_transposed,
        .gradient = transposed_gradient,
        .cut = cut_conv,
    },
    {
        .name = "Conv2DTransposeInputGrad",
        .inputs = "x, filter, dy",
        .summary = "the gradient of a transposed convolution's images",
        TRANSPOSED(3),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_transposed_input_grad,
        .cut = cut_conv,
        .shape_only = 1 << 0,
    },
    {
        .name = "Conv2DTransposeFilterGrad",
        .inputs = "x, filter, dy",
        .summary = "the gradient of a transposed convolution's filter",
        TRANSPOSED(3),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_transposed_filter_grad,
        .cut = cut_conv_filter_grad,
        .shape_only = 1 << 1,
    },
    {
        .name = "MaxPool",
        .inputs = "x",
        .summary = "the maximum of each window of NHWC images",
        POOLING(1, max_pool_fields),
        .count_outputs = dtf_two_outputs,
        .hidden_outputs = 1,
        .infer = infer_pool,
        .gradient = max_pool_gradient,
    },
    {
        .name = "MaxPoolGrad",
        .inputs = "x, dy, cells",
        .summary = "each gradient sent to its window's first maximum",
        POOLING(3, max_pool_fields),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_pool_grad,
        .shape_only = 1,
    },
    {
        .name = "PooledConv2D",
        .inputs = "x, filter",
        .summary = "a MaxPool of a Conv2D, an image at a time",
        POOLED_CONVOLUTION(2),
        .count_outputs = dtf_two_outputs,
        .infer = infer_pooled_conv,
    },
    {
        .name = "PooledConv2DFilterGrad",
        .inputs = "x, filter, dy, cells",
        .summary = "the gradient of a pooled convolution's filter",
        POOLED_CONVOLUTION(4),
        .infer = infer_pooled_conv_filter_grad,
        .shape_only = 1 << 1,
    },
    {
        .name = "AvgPool",
        .inputs = "x",
        .summary = "the mean of each window of NHWC images",
        POOLING(1, avg_pool_fields),
        .infer = infer_pool,
        .gradient = avg_pool_gradient,
    },
    {
        .name = "AvgPoolGrad",
        .inputs = "x, dy",
        .summary = "each gradient shared among its window's cells",
        POOLING(2, avg_pool_fields),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_pool_grad,
        .shape_only = 1,
    },
    {0},
};
