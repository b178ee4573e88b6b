// For the split pass: sizes that differ from step to step, as the length of a batch's lists does.
//
// A split rule goes by numbers, and may say yes only because of what the bounds happen to be. So it is also asked with
// *generic* shapes, in which each such size is a prime of its own. What holds for those holds for any length.
#pragma once

#include "transform/slice_graph.h"

bool dtf_shape_varies(const dtf_split_request *request, const dtf_shape *symbolic);

// False if it would be too large to count.
bool dtf_make_generic(const dtf_split_request *request, const dtf_shape *symbolic, dtf_spec *bound);

// For a number that was worked out from generic shapes.
bool dtf_generic_varies(int64_t number);
