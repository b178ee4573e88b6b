// Softmax and the cross-entropies.
#pragma once

#include <stdbool.h>

typedef struct {
    bool masked; // a row that is all -inf gives zeros, not NaN
} dtf_softmax_params;
