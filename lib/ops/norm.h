// LayerNorm and BatchNorm. Both gradient ops give the gradients of x, scale and offset, in that order:
//
//     LayerNormGrad(x, scale, dy)
//     BatchNormGrad(x, scale, dy, mean, inverse_stddev)
#pragma once

#include <stdbool.h>

typedef enum { DTF_BATCH_STATISTICS, DTF_SLICE_STATISTICS, DTF_MOVING_STATISTICS } dtf_statistics;

typedef struct {
    double epsilon;
    double momentum; // BatchNorm
    dtf_statistics statistics;
    bool _training; // once the node is built: whether it measures its input
} dtf_norm_params;

// BatchNorm's hidden outputs, each with an element a channel. The increments are 0 outside training.
enum {
    DTF_BATCH_NORM_MEAN_INCREMENT = 1,
    DTF_BATCH_NORM_VARIANCE_INCREMENT,
    DTF_BATCH_NORM_MEAN,
    DTF_BATCH_NORM_INVERSE_STDDEV,
    DTF_BATCH_NORM_OUTPUTS,
};
