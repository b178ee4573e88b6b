// Many products of a few rows with one b, which is packed only once.
#pragma once

#include "cpu/gemm/gemm.h"

// Both read only the args' n, k and what describes b. The room is aligned to a cache line, and so is its end.
int64_t dtf_gemm_packed_floats(const dtf_gemm_args *args);
void dtf_gemm_pack(dtf_team team, const dtf_gemm_args *args, float *packed);

// On the calling thread, for sizes above 0 and an a that is not transposed. It has the bits of gemm/stream.h, on CPUs
// that have that product.
DTF_MUST_USE dtf_status dtf_gemm_packed(const dtf_gemm_args *args, const float *packed);
