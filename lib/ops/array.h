// Ops that move elements without computing on them.
#pragma once

#include "ir/op.h"

typedef struct {
    dtf_ints perm;
} dtf_transpose_params;

// Concat, Split and ConcatGrad.
typedef struct {
    int64_t axis;
    int64_t num; // Split only
} dtf_parts_params;

// Slice and SliceGrad.
typedef struct {
    dtf_ints begin, size;
} dtf_slice_params;

// Pad and PadGrad.
typedef struct {
    json_t *paddings;

    int rank;
    int64_t before[DTF_MAX_RANK], after[DTF_MAX_RANK];
} dtf_pad_params;

typedef struct {
    int64_t depth;
} dtf_one_hot_params;

// The input's axis that becomes `axis` of the output. The permutation must be valid for the rank.
int dtf_transpose_source(const dtf_transpose_params *params, int rank, int axis);
