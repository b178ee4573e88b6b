// Ops that work along one axis: TakeAlong, ScatterAlong, CumSum and TopK.
#pragma once

#include "ops/along.h"

// TakeAlong and ScatterAlong.
typedef struct {
    int64_t axis;
    dtf_scatter_reduction reduction; // ScatterAlong only
} dtf_along_params;

typedef struct {
    int64_t axis;
    bool exclusive, reverse;
} dtf_cumsum_params;

typedef struct {
    int64_t k;
    bool smallest;
} dtf_top_k_params;
