// Checks and shape rules that several op families share.
#pragma once

#include "ir/op.h"

// Sets of dtypes.
enum {
    DTF_REALS = 1 << DTF_FLOAT32,
    DTF_INTEGERS = 1 << DTF_INT32 | 1 << DTF_INT64 | 1 << DTF_UINT8,
    DTF_NUMBERS = DTF_REALS | DTF_INTEGERS,
    DTF_BOOLS = 1 << DTF_BOOL,
    DTF_NOT_STRINGS = DTF_NUMBERS | DTF_BOOLS,
};

// `[?, 100] from "layer1"`
dtf_phrase dtf_infer_input_text(const dtf_inference *call, int input);

// Requires that the inputs from `first` to `last` have one dtype, which is in the set.
DTF_MUST_USE dtf_status dtf_infer_dtypes(const dtf_inference *call, int first, int last, unsigned set);

// `expected ..., found float32 [?, 100] from "layer1"`
DTF_MUST_USE DTF_NEVER_NULL DTF_PRINTF(3) dtf_status
    dtf_infer_unexpected(const dtf_inference *call, int input, const char *expected, ...);

// Requires that dtype and that shape, wherever both shapes are known.
DTF_MUST_USE dtf_status dtf_infer_spec(const dtf_inference *call, int input, dtf_dtype dtype, const dtf_shape *shape);

// Requires a list of int64 ids, and in the next input a float32 row for each, shaped as the rows of `table`.
DTF_MUST_USE dtf_status dtf_infer_sparse_rows(const dtf_inference *call, int ids_input, const dtf_shape *table);

// Requires at least `rank` dimensions.
DTF_MUST_USE dtf_status dtf_infer_min_rank(const dtf_inference *call, int input, int rank);

// Resolves an axis of input 0, which may be negative.
DTF_MUST_USE dtf_status dtf_infer_axis(const dtf_inference *call, int64_t axis, int *resolved);

// The same, for an axis that is known to be valid.
static inline int dtf_axis_index(int64_t axis, int rank) {
    return (int)(axis < 0 ? axis + rank : axis);
}

// Fills the symbols of `shape` from `other`. False if the two cannot be equal.
bool dtf_shape_merge(dtf_shape *shape, const dtf_shape *other);

// Widens `shape` by NumPy's rule. False if the two cannot broadcast.
bool dtf_shape_broadcast(dtf_shape *shape, const dtf_shape *other);

// The dimension that lines up with `axis` of a shape of the given rank: 1 where this one is too short.
static inline int64_t dtf_aligned_dim(const dtf_shape *shape, int rank, int axis) {
    return axis < rank - shape->rank ? 1 : shape->dims[axis - (rank - shape->rank)];
}

// The number of elements, with a symbol taken as 1.
double dtf_shape_work(const dtf_shape *shape);

// Hooks. Output 0 is like input 0:
dtf_status dtf_infer_unchanged(const dtf_inference *call);
// and all inputs have one shape:
dtf_status dtf_infer_same_shapes(const dtf_inference *call);
// and they are float32:
dtf_status dtf_infer_same_reals(const dtf_inference *call);
// The cost of an exponential or the like for each element of input 0:
double dtf_flops_transcendental(const dtf_inference *call);
// For `count_outputs`:
int dtf_no_outputs(const void *params, int input_count);
int dtf_two_outputs(const void *params, int input_count);

// The `bound` of an op whose last input is labels from 0 to 1.
bool dtf_bound_binary_labels(const dtf_inference *call, int input, int64_t *most);
