// Picks parts of a tensor by their indexes.
#pragma once

#include "ops/size.h"

// Gather, for int32 or int64 indices that are known not to be negative. `axis` is from 0, and the result's rank fits.
dtf_output dtf_build_take(dtf_builder *builder, dtf_output x, dtf_output indices, int axis);

// The same, where the first `shared` axes of the indices are those of x, and each of their places picks for itself.
// A negative index counts from the end.
dtf_output dtf_build_take_within(dtf_builder *builder, dtf_output x, dtf_output indices, int axis, int shared);

// The int64 indices, which are an error when they are computed unless all are from 0 to `count` - 1.
dtf_output dtf_build_checked_indices(dtf_builder *builder, dtf_output indices, const dtf_size *count);
