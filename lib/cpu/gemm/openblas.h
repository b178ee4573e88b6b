// The host's OpenBLAS, however it was built. The first call of either of the first two functions loads it.
#pragma once

#include "cpu/gemm/gemm.h"

// An error says why there is none.
DTF_MUST_USE dtf_status dtf_openblas_require(void);

// Whether it is there, has kernels as wide as the CPU's vectors, and lets threads multiply side by side.
bool dtf_openblas_is_fast(void);

// From any number of threads, which take turns where the library needs that. Always true.
bool dtf_openblas_multiply(const dtf_gemm_args *g);
