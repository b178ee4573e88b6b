// Convolutions. The filter passes through the workspace to become OHWI, and so do images that need more padding than
// cuDNN gives, or that are not aligned.
#include "cuda/dnn.h"
#include "cuda/kernels/plan.h"
#include "cuda/kernels/window.h"
#include "cuda/layers.h"
#include "cuda/node.h"

typedef struct {
    dtf_dnn_pass pass;
    dtf_window window;
    float *x, *filter, *y;
} convolution;

static dtf_status convolve_plainly(dtf_call *call, const convolution *c) {
    dtf_gpu_window_args arguments = {dtf_gpu_count(call->outputs),
                                     c->window,
                                     c->x,
                                     c->y,
                                     .filter = c->filter,
                                     .strides = dtf_filter_strides_of(&c->window)};
    dtf_gpu_plan plan = {.call = call};
    if (c->pass == DTF_DNN_FORWARD)
        DTF_GPU_LAUNCH_WITH(&plan, convolve, &arguments);
    else if (c->pass == DTF_DNN_INPUT_GRAD)
        DTF_GPU_LAUNCH_WITH(&plan, convolve_input, &arguments);
    else
        DTF_GPU_LAUNCH_WITH(&plan, convolve_filter, &arguments);
    return plan.status;
}

// It is kept until the shapes change.
typedef struct {
    dtf_dnn_convolution chosen;
    unsigned refused; // a bit for each algorithm
    bool taken;
} choice;

static dtf_status choose(dtf_call *call, dtf_dnn_convolution wanted, unsigned refused, choice *kept) {
    DTF_TRY(dtf_dnn_choose(call, &wanted, refused));
    *kept = (choice){wanted, refused, .taken = false};
    if (wanted.algorithm == DTF_DNN_NO_ALGORITHM)
        dtf_cuda_note(call->device, "cuDNN has no algorithm for %s", call->label ? call->label : "a convolution");
    return DTF_OK;
}

// Images as dtf has them, and as cuDNN gets them: the same memory, unless they are staged.
typedef struct {
    float *own, *given;
    const int64_t *own_sides;
    const dtf_dnn_images *images;
    int64_t corner[2]; // of the own images, in the given ones
    bool staged;
    size_t offset;
} operand;

static operand operand_of(float *own, const int64_t *sides, const dtf_dnn_images *images, const int64_t corner[2],
                          size_t *workspace_bytes) {
    operand o = {own, own, sides, images, {corner[0], corner[1]}, .staged = !dtf_dnn_aligned(own)};
    o.staged |= images->height != sides[0] || images->width != sides[1] || corner[0] || corner[1];
    if (o.staged)
        o.offset = dtf_cuda_carve(workspace_bytes, (size_t)dtf_dnn_count(images) * sizeof(float));
    return o;
}

static void stage(dtf_gpu_plan *plan, operand *o, char *workspace, bool read) {
    if (o->staged)
        o->given = (float *)(workspace + o->offset);
    if (o->staged && read)
        DTF_GPU_LAUNCH(plan, reframe, dtf_dnn_count(o->images), o->images->channels, {o->own_sides[0], o->own_sides[1]},
                       {o->images->height, o->images->width}, {o->corner[0], o->corner[1]}, o->own, o->given);
}

static void unstage(dtf_gpu_plan *plan, const operand *o) {
    if (o->staged)
        DTF_GPU_LAUNCH(plan, reframe, dtf_gpu_count(plan->call->outputs), o->images->channels,
                       {o->images->height, o->images->width}, {o->own_sides[0], o->own_sides[1]},
                       {-o->corner[0], -o->corner[1]}, o->given, o->own);
}

static dtf_status convolve_by_library(dtf_call *call, const convolution *c, choice *kept) {
    dtf_cuda_device *device = call->device;
    const dtf_dnn_convolution *chosen = &kept->chosen;
    const dtf_window *w = &c->window;
    int64_t weights = dtf_filter_count(w), cells = w->size[0] * w->size[1], ins = w->in_channels / w->groups;
    bool oihw = w->filter_layout == DTF_FILTER_OIHW;
    int64_t rows = oihw ? ins : cells * ins, columns = oihw ? cells : w->out_channels;
    size_t bytes = 0, filter_offset = dtf_cuda_carve(&bytes, (size_t)weights * sizeof(float));
    const int64_t corner[] = {w->before[0] - chosen->window.padding[0], w->before[1] - chosen->window.padding[1]};
    operand x = operand_of(c->x, w->in, &chosen->window.x, corner, &bytes);
    operand y = operand_of(c->y, w->out, &chosen->window.y, (const int64_t[]){0, 0}, &bytes);
    size_t rest_offset = dtf_cuda_carve(&bytes, chosen->workspace_bytes);
    DTF_TRY_IN(dtf_cuda_block_reserve(device, &device->workspace, bytes), "cuDNN's workspace");
    char *workspace = device->workspace.address;
    float *filter = (float *)(workspace + filter_offset);

    dtf_gpu_plan plan = {.call = call};
    stage(&plan, &x, workspace, c->pass != DTF_DNN_INPUT_GRAD);
    stage(&plan, &y, workspace, c->pass != DTF_DNN_FORWARD);
    if (c->pass != DTF_DNN_FILTER_GRAD)
        DTF_GPU_LAUNCH(&plan, turn_filter, weights, rows, columns, c->filter, filter);
    DTF_TRY(plan.status);
    void *rest = chosen->workspace_bytes ? workspace + rest_offset : NULL;
    DTF_TRY(dtf_dnn_convolve(call, chosen, x.given, filter, y.given, rest, &kept->taken));
    if (!kept->taken)
        return DTF_OK;
    if (c->pass == DTF_DNN_FILTER_GRAD)
        DTF_GPU_LAUNCH(&plan, turn_filter, weights, columns, rows, filter, c->filter);
    else
        unstage(&plan, c->pass == DTF_DNN_FORWARD ? &y : &x);
    return plan.status;
}

static dtf_status convolve(dtf_call *call, convolution c) {
    const dtf_window *w = &c.window;
    if (dtf_window_is_empty(w))
        return dtf_gpu_fill(call, call->outputs[0].data, 0, dtf_spec_bytes(&call->outputs[0].spec));
    dtf_dnn_convolution wanted = {.pass = c.pass};
    if (call->own_convolutions || !dtf_dnn_convolution_of(w, &wanted.window))
        return convolve_plainly(call, &c);
    dtf_cuda_node *node = dtf_cuda_node_of(call);
    choice *kept = node->plan = node->plan ? node->plan : DTF_NEW(choice);
    if (memcmp(&kept->chosen.window, &wanted.window, sizeof wanted.window) != 0)
        DTF_TRY(choose(call, wanted, 0, kept));
    while (kept->chosen.algorithm != DTF_DNN_NO_ALGORITHM) {
        DTF_TRY(convolve_by_library(call, &c, kept));
        if (kept->taken)
            return DTF_OK;
        DTF_TRY(choose(call, wanted, kept->refused | 1U << kept->chosen.algorithm, kept));
    }
    return convolve_plainly(call, &c);
}

static dtf_window window_of(const dtf_call *call) {
    return dtf_window_of(call->params, &call->inputs[0].spec.shape, &call->inputs[1].spec.shape);
}

static dtf_window transposed_window_of(const dtf_call *call) {
    return dtf_window_of_transposed(call->params, &call->inputs[0].spec.shape, &call->inputs[1].spec.shape);
}

static dtf_status forward(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (convolution){DTF_DNN_FORWARD, window_of(call), in[0].data, in[1].data, out->data});
}

static dtf_status input_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (convolution){DTF_DNN_INPUT_GRAD, window_of(call), out->data, in[1].data, in[2].data});
}

static dtf_status filter_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (convolution){DTF_DNN_FILTER_GRAD, window_of(call), in[0].data, out->data, in[2].data});
}

// In these three, x and y have changed places.
static dtf_status transposed(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call,
                    (convolution){DTF_DNN_INPUT_GRAD, transposed_window_of(call), out->data, in[1].data, in[0].data});
}

static dtf_status transposed_input_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call,
                    (convolution){DTF_DNN_FORWARD, transposed_window_of(call), in[2].data, in[1].data, out->data});
}

static dtf_status transposed_filter_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call,
                    (convolution){DTF_DNN_FILTER_GRAD, transposed_window_of(call), in[2].data, out->data, in[0].data});
}

const dtf_kernel dtf_cuda_conv_kernels[] = {
    {"Conv2D", forward, .release = dtf_gpu_release},
    {"Conv2DInputGrad", input_grad, .release = dtf_gpu_release},
    {"Conv2DFilterGrad", filter_grad, .release = dtf_gpu_release},
    {"Conv2DTranspose", transposed, .release = dtf_gpu_release},
    {"Conv2DTransposeInputGrad", transposed_input_grad, .release = dtf_gpu_release},
    {"Conv2DTransposeFilterGrad", transposed_filter_grad, .release = dtf_gpu_release},
    {0},
};
