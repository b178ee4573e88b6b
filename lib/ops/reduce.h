// Ops that fold axes away.
#pragma once

#include "ir/op.h"

// Sum, Mean, Max and their gradients.
typedef struct {
    dtf_ints axis;
    bool keepdims;
} dtf_reduce_params;

extern const dtf_field dtf_reduce_fields[];

typedef struct {
    int64_t axis;
} dtf_argmax_params;

// `shape` with 1 for each axis that is reduced. The axes must be valid for it.
dtf_shape dtf_reduce_kept_shape(const dtf_reduce_params *params, const dtf_shape *shape);

// The inference of an op with those attributes.
DTF_MUST_USE dtf_status dtf_infer_reduce(const dtf_inference *call);
