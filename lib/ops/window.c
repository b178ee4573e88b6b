#include "ops/window.h"

#include <inttypes.h>

#include "ir/builder.h"
#include "ops/cut.h"
#include "ops/infer.h"

dtf_window dtf_window_of(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter) {
    dtf_window w = {.batch = x->dims[0], .in_channels = x->dims[3], .out_channels = (filter ? filter : x)->dims[3]};
    for (int axis = 0; axis < 2; axis++) {
        int64_t in = w.in[axis] = x->dims[1 + axis], stride = w.stride[axis] = params->strides.values[axis];
        int64_t size = w.size[axis] = filter ? filter->dims[axis] : params->ksize.values[axis];
        if (in < 0 || size < 0) {
            w.out[axis] = params->padding == DTF_PADDING_SAME && stride == 1 ? in : dtf_dim_function_of(in, size);
        } else if (params->padding == DTF_PADDING_VALID) {
            w.out[axis] = (in - size) / stride + 1;
        } else {
            w.out[axis] = dtf_ceil_div(in, stride);
            int64_t padding = DTF_MAX((w.out[axis] - 1) * stride + size - in, 0);
            w.before[axis] = padding / 2;
            w.after[axis] = padding - padding / 2;
        }
    }
    return w;
}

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

static dtf_status prepare_window(void *params, dtf_arena *arena) {
    (void)arena;
    dtf_window_params *p = params;
    DTF_TRY(complete_pair("ksize", &p->ksize, (const int64_t[]){1, 1}));
    if (p->ksize.values[0] * p->ksize.values[1] > INT32_MAX)
        return dtf_invalid("\"ksize\": a window has at most %d cells", INT32_MAX);
    return complete_pair("strides", &p->strides, p->ksize.values);
}

static dtf_status infer_window(const dtf_inference *call, const dtf_shape *filter, dtf_spec *y) {
    const dtf_window_params *p = call->params;
    const dtf_shape *x = &call->inputs[0].shape;
    if (call->inputs[0].dtype != DTF_FLOAT32 || x->rank != 4)
        return dtf_infer_unexpected(call, 0, "float32 images of shape [batch, height, width, channels]");
    dtf_window w = dtf_window_of(p, x, filter);
    for (int axis = 0; axis < 2; axis++)
        if (p->padding == DTF_PADDING_VALID && w.in[axis] >= 0 && w.in[axis] < w.size[axis])
            return dtf_infer_unexpected(call, 0,
                                        "images that hold the %" PRId64 " by %" PRId64 " window, or \"SAME\" padding",
                                        w.size[0], w.size[1]);
    *y = (dtf_spec){.dtype = DTF_FLOAT32, .shape = {4, {w.batch, w.out[0], w.out[1], w.out_channels}}};
    return DTF_OK;
}

static dtf_status infer_conv(const dtf_inference *call) {
    const dtf_shape *x = &call->inputs[0].shape, *filter = &call->inputs[1].shape;
    if (call->inputs[1].dtype != DTF_FLOAT32 || filter->rank != 4 || filter->dims[0] == 0 || filter->dims[1] == 0)
        return dtf_infer_unexpected(call, 1, "a float32 filter of shape [height, width, in channels, out channels]");
    DTF_TRY(infer_window(call, filter, call->outputs));
    if (x->dims[3] != filter->dims[2] && x->dims[3] >= 0 && filter->dims[2] >= 0)
        return dtf_infer_unexpected(call, 1, "a filter for the %" PRId64 " channels of %s from \"%s\"", x->dims[3],
                                    dtf_shape_text(x).chars, call->input_names[0]);
    return DTF_OK;
}

static dtf_status infer_conv_grad(const dtf_inference *call, int of_input) {
    DTF_TRY(infer_conv(call));
    DTF_TRY(dtf_infer_spec(call, 2, DTF_FLOAT32, &call->outputs[0].shape));
    call->outputs[0] = call->inputs[of_input];
    return DTF_OK;
}

static dtf_status infer_conv_input_grad(const dtf_inference *call) {
    return infer_conv_grad(call, 0);
}

static dtf_status infer_conv_filter_grad(const dtf_inference *call) {
    return infer_conv_grad(call, 1);
}

static void conv_gradient(dtf_gradient *g) {
    static const char *const ops[] = {"Conv2DInputGrad", "Conv2DFilterGrad"};
    const dtf_output *in = g->node->inputs;
    // The filter's comes first, so that it travels while the rest is computed.
    for (int i = 1; i >= 0; i--)
        if (g->wanted[i])
            g->dx[i] = dtf_build(g->builder, ops[i], json_incref(g->node->attrs), in[0], in[1], g->dy[0]);
}

static double conv_flops(const dtf_inference *call) {
    dtf_shape pixels = call->input_count == 2 ? call->outputs[0].shape : call->inputs[2].shape;
    pixels.rank--;
    return 2 * dtf_shape_work(&pixels) * dtf_shape_work(&call->inputs[1].shape);
}

static double pool_flops(const dtf_inference *call) {
    const dtf_spec *y = call->input_count == 1 ? &call->outputs[0] : &call->inputs[1];
    const int64_t *size = ((const dtf_window_params *)call->params)->ksize.values;
    return dtf_shape_work(&y->shape) * (double)(size[0] * size[1]);
}

static dtf_status infer_pool(const dtf_inference *call) {
    DTF_TRY(infer_window(call, NULL, call->outputs));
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

static const char *const padding_names[] = {"VALID", "SAME", NULL};

// Convolutions take all but the first.
static const dtf_field fields[] = {
    {DTF_FIELD(dtf_window_params, ksize, INTS), .required = true, .min = 1, .max = INT32_MAX},
    {DTF_FIELD(dtf_window_params, strides, INTS), .min = 1, .max = INT32_MAX},
    {DTF_FIELD(dtf_window_params, padding, CHOICE), .choices = padding_names},
    {0},
};

#define WINDOW(input_count) \
    .min_inputs = (input_count), .max_inputs = (input_count), .params_size = sizeof(dtf_window_params), \
    .prepare = prepare_window
#define CONVOLUTION(input_count) WINDOW(input_count), .fields = fields + 1, .flops = conv_flops
#define POOLING(input_count) WINDOW(input_count), .fields = fields, .flops = pool_flops, .cut = cut_pool

const dtf_op dtf_window_ops[] = {
    {
        .name = "Conv2D",
        .inputs = "x, filter",
        .summary = "convolves NHWC images with an HWIO filter",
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
        .name = "MaxPool",
        .inputs = "x",
        .summary = "the maximum of each window of NHWC images",
        POOLING(1),
        .count_outputs = dtf_two_outputs,
        .hidden_outputs = 1,
        .infer = infer_pool,
        .gradient = max_pool_gradient,
    },
    {
        .name = "MaxPoolGrad",
        .inputs = "x, dy, cells",
        .summary = "each gradient sent to its window's first maximum",
        POOLING(3),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_pool_grad,
        .shape_only = 1,
    },
    {
        .name = "AvgPool",
        .inputs = "x",
        .summary = "the mean of each window of NHWC images",
        POOLING(1),
        .infer = infer_pool,
        .gradient = avg_pool_gradient,
    },
    {
        .name = "AvgPoolGrad",
        .inputs = "x, dy",
        .summary = "each gradient shared among its window's cells",
        POOLING(2),
        .flags = DTF_OP_INTERNAL,
        .infer = infer_pool_grad,
        .shape_only = 1,
    },
    {0},
};
