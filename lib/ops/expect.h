// Checks of an op's inputs, for shape inference. An error names the input, what it is, and what was expected.
#pragma once

#include "graph/op.h"

// `expected` completes the sentence "expected ...".
DTF_MUST_USE DTF_NEVER_NULL DTF_PRINTF(3) dtf_status
    dtf_unexpected(const dtf_inference *call, int input, const char *expected, ...);

DTF_MUST_USE dtf_status dtf_expect_float(const dtf_inference *call, int input);

// That dtype and that shape, wherever both shapes are known.
DTF_MUST_USE dtf_status dtf_expect_spec(const dtf_inference *call, int input, dtf_dtype dtype, const dtf_shape *shape);

// A list of int64 ids, and in the next input a float32 row for each, shaped as the rows of `table`.
DTF_MUST_USE dtf_status dtf_expect_sparse_rows(const dtf_inference *call, int ids_input, const dtf_shape *table);
