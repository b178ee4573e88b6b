// What a GPU is tried on: each op, with enough elements for several blocks. Gradients follow from the ops' own rules.
#pragma once

#include "ir/tensor.h"

enum { DTF_CHECK_MOST_INPUTS = 7, DTF_CHECK_MOST_AXES = 4 };

typedef struct {
    dtf_dtype dtype;
    double low, high;                  // both included
    bool ramp;                         // the values go evenly from the first to the second, and are otherwise random
    int64_t dims[DTF_CHECK_MOST_AXES]; // up to the first 0; none ends a case's inputs
} dtf_check_input;

typedef struct {
    const char *op, *attrs; // the second is JSON, or NULL
    dtf_check_input inputs[DTF_CHECK_MOST_INPUTS];
    int repeats;           // the last input is given so many more times
    bool own_convolutions; // as in dtf_call
} dtf_check_case;

// Ends with a case that has no op.
extern const dtf_check_case dtf_check_cases[];
