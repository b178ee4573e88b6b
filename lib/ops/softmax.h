// Softmax and the cross-entropies.
#pragma once

#include <stdbool.h>

typedef struct {
    bool masked; // a row that is all -inf gives zeros, not NaN
} dtf_softmax_params;

typedef struct {
    // The gradient is TensorFlow's: that of the logits takes the labels to sum to 1, and the labels get one too.
    bool _normalized;
} dtf_dense_entropy_params;
