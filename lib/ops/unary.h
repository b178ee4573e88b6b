// Functions of each element of one input.
#pragma once

#include <math.h>
#include <stdbool.h>

// Gelu and its gradient.
typedef struct {
    bool approximate;
} dtf_gelu_params;

// The tanh form of Gelu is x times the sigmoid of LINEAR x + CUBIC x³.
#define DTF_GELU_LINEAR (M_2_SQRTPI * M_SQRT2)
#define DTF_GELU_CUBIC (0.044715 * DTF_GELU_LINEAR)
