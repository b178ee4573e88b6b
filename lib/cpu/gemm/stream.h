// A matrix product that hides the reading of its operands behind its arithmetic, for AVX2 and AVX-512.
#pragma once

#include "cpu/gemm/gemm.h"

// On the calling thread, for sizes above 0. False if the thread's workspace, made at its first call, cannot be had.
// An element's bits depend on its own row and column alone: not on where a product is cut, nor on the vector width.
bool dtf_gemm_stream(const dtf_gemm_args *args);
