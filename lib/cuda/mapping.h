// From dtf's shapes to the arguments of cuBLAS and cuDNN. Nothing here needs CUDA.
//
// Each function is for tensors that are not empty, and returns false where the library cannot give dtf's answer.
#pragma once

#include "ops/matmul.h"
#include "ops/window.h"

// One cublasSgemmStridedBatched. A row-major matrix is its own transpose in column-major order, so y = a·b is computed
// as yᵀ = bᵀ·aᵀ: cuBLAS's first factor is b, and its second is a. Strides are in elements.
typedef struct {
    int transpose_first, transpose_second;
    int m, n, k, count;
    int first_leading, second_leading; // the result's is m
    int64_t first_stride, second_stride;
} dtf_blas_product;

// Where broadcasting gives a factor no one stride, the first `looped_axes` batch axes take a call for each index.
typedef struct {
    dtf_blas_product product;
    int looped_axes;
    int64_t calls;
} dtf_blas_plan;

bool dtf_blas_plan_of(const dtf_matmul_params *params, const dtf_shape *a, const dtf_shape *b, const dtf_shape *y,
                      dtf_blas_plan *plan);

// The element of a factor, or of the result, at which call number `call` starts.
int64_t dtf_blas_offset(const dtf_blas_plan *plan, const dtf_shape *shape, const dtf_shape *y, int64_t call);

// A packed NHWC tensor.
typedef struct {
    int batch, height, width, channels;
} dtf_dnn_images;

// Arrays are [height, width]. cuDNN pads both ends of an axis alike. A filter is OHWI.
typedef struct {
    dtf_dnn_images x, y;
    int size[2], stride[2], dilation[2], padding[2];
    int groups, count_padding;
} dtf_dnn_window;

// Padding that is uneven, or wider than the window, is in part left to the caller: `x` is then a frame of zeros, in
// which the images start at the window's `before` less `padding`. Images that go on beyond all windows are cut short.
bool dtf_dnn_convolution_of(const dtf_window *window, dtf_dnn_window *mapped);

// Not for uneven padding, since the added zeros would be averaged, or for a window that only ceil_mode adds.
bool dtf_dnn_average_of(const dtf_window *window, dtf_dnn_window *mapped);

// For training, with images or sequences whose last axis is the channels.
bool dtf_dnn_batch_norm_of(const dtf_shape *x, dtf_dnn_images *mapped);

static inline int64_t dtf_dnn_count(const dtf_dnn_images *images) {
    return (int64_t)images->batch * images->height * images->width * images->channels;
}

// cuDNN's kernels load 16 bytes at a time.
static inline bool dtf_dnn_aligned(const void *address) {
    return (uintptr_t)address % 16 == 0;
}
