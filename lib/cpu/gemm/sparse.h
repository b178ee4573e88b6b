// A matrix product that skips the zeros of a. After a Relu or its gradient, about half of a is zero, or more.
#pragma once

#include "cpu/gemm/gemm.h"

// An estimate, from a fixed sample of a matrix that is not empty.
double dtf_nonzero_share(const float *matrix, int64_t rows, int64_t floats, int64_t stride);

// Whether the CPU, the sizes and a fixed sample of a promise a gain.
bool dtf_gemm_sparse_pays(const dtf_gemm_args *args);

// As dtf_gemm_stream, and to the same bits, for a beta of 0.
bool dtf_gemm_sparse(const dtf_gemm_args *args);
