// Convolutions, average pooling and batch normalization through cuDNN. Every tensor must be dtf_dnn_aligned, and no two
// may overlap.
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

// Sets the algorithm and its workspace, by cuDNN's heuristics and never by timing, so that runs are alike.
DTF_MUST_USE dtf_status dtf_dnn_choose(dtf_call *call, dtf_dnn_convolution *convolution);

// In a gradient's pass, the tensor written and `y` hold gradients.
void dtf_dnn_convolve(dtf_call *call, const dtf_dnn_convolution *convolution, float *x, float *filter, float *y,
                      void *workspace);

DTF_MUST_USE dtf_status dtf_dnn_average(dtf_call *call, const dtf_dnn_window *window, dtf_dnn_pass pass, float *x,
                                        float *y);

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
DTF_MUST_USE dtf_status dtf_dnn_normalize(dtf_call *call, const dtf_dnn_normalization *normalization);

void dtf_cuda_dnn_free(dtf_cuda_device *device);
