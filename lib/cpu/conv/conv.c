// Convolutions. The team cuts the batch into shares, and each share is a convolution of its own on one thread.
#include "cpu/conv/conv.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/copy.h"
#include "cpu/simd.h"

// A thread gets at least this many multiply-adds.
enum { THREAD_WORK = 1 << 21 };

typedef struct {
    void *data;
    size_t bytes;
} buffer;

typedef struct {
    dtf_window window; // what `plan` is for
    dtf_onednn_conv *plan;
    buffer scratch;
    buffer filter; // the mirrored filter; or its gradient, in all shares but the first
    dtf_status status;
} share;

typedef struct {
    share *shares;
    int count;
} conv_state;

typedef struct {
    dtf_conv whole;
    share *shares;
    int share_count;
} conv_job;

static void release_state(void *pointer) {
    conv_state *state = pointer;
    for (int i = 0; state && i < state->count; i++) {
        share *s = &state->shares[i];
        dtf_onednn_conv_free(s->plan);
        dtf_host_free(s->scratch.data, s->scratch.bytes);
        dtf_host_free(s->filter.data, s->filter.bytes);
    }
    free(state ? state->shares : NULL);
    free(state);
}

static share *reserve_shares(dtf_call *call, int count) {
    conv_state *state = call->state = call->state ? call->state : DTF_NEW(conv_state);
    if (state->count < count)
        state->shares = dtf_realloc(state->shares, (size_t)count, sizeof(share));
    while (state->count < count)
        state->shares[state->count++] = (share){0};
    return state->shares;
}

static dtf_status reserve(buffer *b, size_t bytes) {
    if (b->bytes >= bytes)
        return DTF_OK;
    dtf_host_free(b->data, b->bytes);
    *b = (buffer){0};
    DTF_TRY(dtf_cpu_backend.alloc(NULL, bytes, &b->data));
    b->bytes = bytes;
    return DTF_OK;
}

// With strides of 1, the images' gradient is a forward convolution of dy, and oneDNN's kernels for those are faster.
static bool runs_forward(const dtf_conv *conv) {
    return conv->kind == DTF_CONV_INPUT_GRAD && conv->window.stride[0] * conv->window.stride[1] == 1;
}

static dtf_conv as_forward(const dtf_conv *conv) {
    const dtf_window *w = &conv->window;
    dtf_conv forward = {DTF_CONV_FORWARD, *w, .x = conv->y, .y = conv->x};
    forward.window.in_channels = w->out_channels;
    forward.window.out_channels = w->in_channels;
    forward.window.filter_layout = DTF_FILTER_HWIO;
    for (int axis = 0; axis < 2; axis++) {
        forward.window.in[axis] = w->out[axis];
        forward.window.out[axis] = w->in[axis];
        forward.window.before[axis] = dtf_window_reach(w, axis) - 1 - w->before[axis];
        forward.window.after[axis] = dtf_window_reach(w, axis) - 1 - w->after[axis];
    }
    return forward;
}

// Reverses the window and swaps the two kinds of channel of one group, into HWIO. Each layout has the order of loops
// that suits the cache.
static void mirror_group(const dtf_window *w, const float *filter, float *mirrored) {
    int64_t cells = w->size[0] * w->size[1], ins = w->in_channels / w->groups, outs = w->out_channels / w->groups;
    int64_t line = w->in_channels, apart = w->out_channels;
    if (w->filter_layout == DTF_FILTER_OIHW) {
        for (int64_t out = 0; out < outs; out++)
            for (int64_t cell = 0; cell < cells; cell++)
                for (int64_t in = 0; in < ins; in++)
                    mirrored[((cells - 1 - cell) * outs + out) * line + in] = filter[(out * ins + in) * cells + cell];
        return;
    }
    for (int64_t cell = 0; cell < cells; cell++) {
        const float *from = filter + cell * ins * apart;
        float *to = mirrored + (cells - 1 - cell) * outs * line;
        for (int64_t strip = 0; strip < ins; strip += DTF_LANES)
            for (int64_t out = 0; out < outs; out++)
                for (int64_t in = strip; in < DTF_MIN(strip + DTF_LANES, ins); in++)
                    to[out * line + in] = from[in * apart + out];
    }
}

static void mirror_filter(const dtf_window *w, const float *filter, float *mirrored) {
    int64_t apart = w->out_channels / w->groups * dtf_filter_strides_of(w).out;
    for (int64_t group = 0; group < w->groups; group++)
        mirror_group(w, filter + group * apart, mirrored + group * (w->in_channels / w->groups));
}

static dtf_onednn_conv *new_plan(const dtf_conv *conv) {
    const dtf_window *w = &conv->window;
    // oneDNN fills its vectors with the channels that it writes, and a matrix product wins when those are few.
    if (conv->kind == DTF_CONV_INPUT_GRAD && w->in_channels / w->groups <= DTF_LANES / 4)
        return NULL;
    dtf_conv planned = runs_forward(conv) ? as_forward(conv) : *conv;
    return dtf_onednn_conv_new(planned.kind, &planned.window);
}

static dtf_status run_share(share *s, dtf_conv conv, bool first) {
    size_t lanes_bytes = dtf_conv_lanes_scratch_bytes(conv.kind, &conv.window);
    bool direct = dtf_conv_direct_suits(conv.kind, &conv.window);
    if (memcmp(&s->window, &conv.window, sizeof conv.window) != 0) {
        dtf_onednn_conv_free(s->plan);
        s->plan = direct || lanes_bytes ? NULL : new_plan(&conv);
        s->window = conv.window;
    }
    // Room for every path, so that a step that changes to another allocates nothing.
    size_t dense_bytes = direct                   ? dtf_conv_direct_scratch_bytes(&conv)
                         : lanes_bytes || s->plan ? lanes_bytes
                                                  : dtf_conv_gemm_scratch_bytes(&conv.window);
    DTF_TRY(reserve(&s->scratch, DTF_MAX(dense_bytes, dtf_conv_sparse_scratch_bytes(conv.kind, &conv.window))));
    bool mirrors = s->plan && runs_forward(&conv), apart = conv.kind == DTF_CONV_FILTER_GRAD && !first;
    if (mirrors || apart)
        DTF_TRY(reserve(&s->filter, (size_t)dtf_filter_count(&conv.window) * sizeof(float)));
    if (apart)
        conv.filter = s->filter.data;
    if (direct || lanes_bytes) {
        (direct ? dtf_conv_direct : dtf_conv_lanes)(&conv, s->scratch.data);
        return DTF_OK;
    }
    if (dtf_conv_sparse_pays(&conv)) {
        dtf_conv_sparse(&conv, s->scratch.data);
        return DTF_OK;
    }
    if (mirrors) {
        mirror_filter(&conv.window, conv.filter, s->filter.data);
        conv = as_forward(&conv);
        conv.filter = s->filter.data;
    }
    return s->plan ? dtf_onednn_conv_run(s->plan, &conv) : dtf_conv_gemm(&conv, s->scratch.data);
}

static void convolve_examples(void *context, int part, int64_t begin, int64_t end) {
    conv_job *job = context;
    dtf_conv conv = job->whole;
    dtf_window *w = &conv.window;
    w->batch = end - begin;
    conv.x += begin * w->in[0] * w->in[1] * w->in_channels;
    conv.y += begin * dtf_conv_result_floats(&conv);
    if (conv.cells)
        conv.cells += begin * dtf_conv_result_floats(&conv);
    job->shares[part].status = run_share(&job->shares[part], conv, part == 0);
}

DTF_VECTORIZED(void, add_to, (float *sum, const float *term, int64_t n), (sum, term, n)) {
    DTF_SIMD_LOOP
    for (int64_t i = 0; i < n; i++)
        sum[i] += term[i];
}

static void sum_filter_grads(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const conv_job *job = context;
    for (int i = 1; i < job->share_count; i++)
        add_to(job->whole.filter + begin, (const float *)job->shares[i].filter.data + begin, end - begin);
}

static dtf_status convolve(dtf_call *call, dtf_conv whole) {
    conv_job job = {.whole = whole};
    const dtf_window *w = &job.whole.window;
    if (dtf_window_is_empty(w)) {
        dtf_cpu_zero(call->team, &call->outputs[0]);
        return DTF_OK;
    }
    int64_t grain = dtf_ceil_div(dtf_ceil_div(THREAD_WORK, dtf_filter_count(w)), w->out[0] * w->out[1]);
    job.share_count = dtf_parallel_parts(call->team, w->batch, grain);
    job.shares = reserve_shares(call, job.share_count);
    dtf_parallel_for(call->team, w->batch, grain, convolve_examples, &job);
    dtf_status status = DTF_OK;
    for (int i = 0; i < job.share_count; i++)
        status = dtf_status_first(status, job.shares[i].status);
    if (!status && whole.kind == DTF_CONV_FILTER_GRAD && job.share_count > 1)
        dtf_parallel_for(call->team, dtf_filter_count(w), dtf_cpu_grain(job.share_count), sum_filter_grads, &job);
    return status;
}

static dtf_window window_of(const dtf_call *call) {
    return dtf_window_of(call->params, &call->inputs[0].spec.shape, &call->inputs[1].spec.shape);
}

static dtf_window transposed_window_of(const dtf_call *call) {
    return dtf_window_of_transposed(call->params, &call->inputs[0].spec.shape, &call->inputs[1].spec.shape);
}

static dtf_status forward(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (dtf_conv){DTF_CONV_FORWARD, window_of(call), in[0].data, in[1].data, .y = out->data});
}

static dtf_status input_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (dtf_conv){DTF_CONV_INPUT_GRAD, window_of(call), out->data, in[1].data, .y = in[2].data});
}

static dtf_status filter_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call, (dtf_conv){DTF_CONV_FILTER_GRAD, window_of(call), in[0].data, out->data, .y = in[2].data});
}

bool dtf_cpu_pools_conv(const dtf_window *window) {
    return !dtf_window_is_empty(window) && dtf_conv_direct_suits(DTF_CONV_FORWARD, window);
}

static dtf_status convolve_with_pool(dtf_call *call, dtf_conv conv) {
    const dtf_window *w = &conv.window;
    if (!dtf_conv_direct_suits(conv.kind, w))
        return dtf_fail(DTF_FAILED, "this convolution cannot be fused with its pool");
    conv.pool = dtf_window_of(&((const dtf_pooled_conv_params *)call->params)->pooling,
                              &(dtf_shape){4, {w->batch, w->out[0], w->out[1], w->out_channels}}, NULL);
    return convolve(call, conv);
}

static dtf_status pooled(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve_with_pool(
        call, (dtf_conv){DTF_CONV_FORWARD, window_of(call), in[0].data, in[1].data, out[0].data, .cells = out[1].data});
}

static dtf_status pooled_filter_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve_with_pool(call, (dtf_conv){DTF_CONV_FILTER_GRAD, window_of(call), in[0].data, out->data, in[2].data,
                                               .cells = in[3].data});
}

// In these three, x and y have changed places.
static dtf_status transposed(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(
        call, (dtf_conv){DTF_CONV_INPUT_GRAD, transposed_window_of(call), out->data, in[1].data, .y = in[0].data});
}

static dtf_status transposed_input_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(call,
                    (dtf_conv){DTF_CONV_FORWARD, transposed_window_of(call), in[2].data, in[1].data, .y = out->data});
}

static dtf_status transposed_filter_grad(dtf_call *call) {
    const dtf_tensor *in = call->inputs, *out = call->outputs;
    return convolve(
        call, (dtf_conv){DTF_CONV_FILTER_GRAD, transposed_window_of(call), in[2].data, out->data, .y = in[0].data});
}

const dtf_kernel dtf_cpu_conv_kernels[] = {
    {"Conv2D", .run = forward, .release = release_state},
    {"Conv2DInputGrad", .run = input_grad, .release = release_state},
    {"Conv2DFilterGrad", .run = filter_grad, .release = release_state},
    {"PooledConv2D", .run = pooled, .release = release_state},
    {"PooledConv2DFilterGrad", .run = pooled_filter_grad, .release = release_state},
    {"Conv2DTranspose", .run = transposed, .release = release_state},
    {"Conv2DTransposeInputGrad", .run = transposed_input_grad, .release = release_state},
    {"Conv2DTransposeFilterGrad", .run = transposed_filter_grad, .release = release_state},
    {0},
};
