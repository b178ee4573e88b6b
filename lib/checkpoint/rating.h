// A checkpoint of a folder, and how good it is.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t step; // -1 for none
    double loss;  // over the steps before it; NaN if that is not known
} dtf_rated_checkpoint;
