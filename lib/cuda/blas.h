// Products through cuBLAS.
#pragma once

#include "cuda/device.h"
#include "cuda/mapping.h"

// Queues one product of the node's.
DTF_MUST_USE dtf_status dtf_cuda_multiply(dtf_call *call, const dtf_blas_product *product, const float *first,
                                          const float *second, float *result);

// The same, but it adds the product to what the result holds.
DTF_MUST_USE dtf_status dtf_cuda_add_product(dtf_call *call, const dtf_blas_product *product, const float *first,
                                             const float *second, float *result);

// Loads the library without calling it, and gives an address within it.
DTF_MUST_USE dtf_status dtf_cuda_blas_load(const void **within);

void dtf_cuda_blas_free(dtf_cuda_device *device);
