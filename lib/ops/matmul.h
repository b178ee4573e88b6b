// The product of matrices, or of batches of them.
#pragma once

#include "ir/op.h"

typedef struct {
    bool transpose_a, transpose_b;
} dtf_matmul_params;

// Of the matrices in the last two axes, once transposed.
static inline int64_t dtf_matrix_rows(const dtf_shape *shape, bool transposed) {
    return shape->dims[shape->rank - (transposed ? 1 : 2)];
}

static inline int64_t dtf_matrix_columns(const dtf_shape *shape, bool transposed) {
    return dtf_matrix_rows(shape, !transposed);
}
