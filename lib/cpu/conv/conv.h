// The ways to compute a convolution or one of its gradients, each on the calling thread alone.
#pragma once

#include "ops/window.h"

typedef enum { DTF_CONV_INPUT_GRAD, DTF_CONV_FILTER_GRAD, DTF_CONV_FORWARD } dtf_conv_kind;

// No tensor is empty. Under a gradient's kind, the one written and `y` hold gradients.
typedef struct {
    dtf_conv_kind kind;
    dtf_window window;
    float *x, *filter, *y;

    // With `cells`, `y` is the result of this MaxPool of the convolution. Only dtf_conv_direct takes that.
    int32_t *cells;
    dtf_window pool;
} dtf_conv;

// Of one image in `y`.
static inline int64_t dtf_conv_result_floats(const dtf_conv *conv) {
    const dtf_window *last = conv->cells ? &conv->pool : &conv->window;
    return last->out[0] * last->out[1] * last->out_channels;
}

// Straight from images that have few channels, one at a time.
bool dtf_conv_direct_suits(dtf_conv_kind kind, const dtf_window *window);
size_t dtf_conv_direct_scratch_bytes(const dtf_conv *conv);
void dtf_conv_direct(const dtf_conv *conv, float *scratch);

// By matrix products with blocks of the images' patches.
size_t dtf_conv_gemm_scratch_bytes(const dtf_window *window);
DTF_MUST_USE dtf_status dtf_conv_gemm(const dtf_conv *conv, float *scratch);

// With channels of many groups in each vector. The size is 0 unless the groups are narrow.
size_t dtf_conv_lanes_scratch_bytes(dtf_conv_kind kind, const dtf_window *window);
void dtf_conv_lanes(const dtf_conv *conv, float *scratch);

// A gradient, from the nonzero elements of dy alone. The size is 0 where that could never pay.
size_t dtf_conv_sparse_scratch_bytes(dtf_conv_kind kind, const dtf_window *window);
bool dtf_conv_sparse_pays(const dtf_conv *conv); // by the sizes and a fixed sample of dy
void dtf_conv_sparse(const dtf_conv *conv, float *scratch);

// oneDNN's primitives and buffers for one kind and one window.
typedef struct dtf_onednn_conv dtf_onednn_conv;

// NULL if the library is absent, is not of the version that dtf was built for, or has no fast kernel for this.
dtf_onednn_conv *dtf_onednn_conv_new(dtf_conv_kind kind, const dtf_window *window);
void dtf_onednn_conv_free(dtf_onednn_conv *plan);
DTF_MUST_USE dtf_status dtf_onednn_conv_run(dtf_onednn_conv *plan, const dtf_conv *conv);
