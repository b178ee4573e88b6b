// Products of row-major float32 matrices, by OpenBLAS (loaded by the first product), stream.h or sparse.h.
#pragma once

#include "base/pool.h"

// c = a × b + beta c, where a is m by k and b is k by n once transposed. When beta is 0, c is not read.
typedef struct {
    int64_t m, n, k;
    const float *a, *b;
    float *c;
    int64_t lda, ldb, ldc; // elements from one stored row to the next
    bool transpose_a, transpose_b;
    float beta;
} dtf_gemm_args;

// Any size may be 0. Inside a parallel loop, pass a zeroed team.
DTF_MUST_USE dtf_status dtf_gemm(dtf_team team, const dtf_gemm_args *args);

// The same bits in instalments: makes some of the rows of c from `*rows_made` on, and raises that.
DTF_MUST_USE dtf_status dtf_gemm_part(dtf_team team, const dtf_gemm_args *args, int64_t *rows_made);
