// Convolutions, average pooling and batch normalization through cuDNN. Every tensor must be dtf_dnn_aligned, and no two
// may overlap.
//
// Only the call itself tells for sure whether cuDNN takes a shape, so a node's first one for each is made at once. If
// that is refused, `taken` is false and nothing has been written.
#pragma once

#include "cuda/device.h"
#include "cuda/mapping.h"

typedef enum { DTF_DNN_FORWARD, DTF_DNN_INPUT_GRAD, DTF_DNN_FILTER_GRAD } dtf_dnn_pass;

enum { DTF_DNN_NO_ALGORITHM = -1 };

typedef struct {
    dtf_dnn_window window;
    dtf_dnn_pass pass;
    int algorithm;
    size_t workspace_bytes;
} dtf_dnn_convolution;

// Sets a deterministic algorithm and its workspace, by cuDNN's heuristics and never by timing, so that runs are alike.
// `refused` has a bit for each algorithm that is to be passed over.
DTF_MUST_USE dtf_status dtf_dnn_choose(dtf_call *call, dtf_dnn_convolution *convolution, unsigned refused);

// In a gradient's pass, the tensor written and `y` hold gradients. The caller keeps `taken`, which is false for a new
// choice.
DTF_MUST_USE dtf_status dtf_dnn_convolve(dtf_call *call, const dtf_dnn_convolution *convolution, float *x,
                                         float *filter, float *y, void *workspace, bool *taken);

DTF_MUST_USE dtf_status dtf_dnn_average(dtf_call *call, const dtf_dnn_window *window, dtf_dnn_pass pass, float *x,
                                        float *y, bool *taken);

typedef struct {
    dtf_dnn_images images;
    double epsilon;
    const float *x, *scale;
    float *out;                   // y, or dx
    float *mean, *inverse_stddev; // written going forward, and read by the gradient

    // Forward: the batch's mean and unbiased variance go to the last two, which must be finite before.
    const float *offset;
    float *running_mean, *running_variance;

    // The gradient: `dy` is NULL going forward.
    const float *dy;
    float *d_scale, *d_offset;
} dtf_dnn_normalization;

// As in training.
DTF_MUST_USE dtf_status dtf_dnn_normalize(dtf_call *call, const dtf_dnn_normalization *normalization, bool *taken);

// Loads the library without calling it, and gives an address within it.
DTF_MUST_USE dtf_status dtf_cuda_dnn_load(const void **within);

void dtf_cuda_dnn_free(dtf_cuda_device *device);
