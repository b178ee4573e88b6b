// The ops that cuBLAS and cuDNN compute. Each has kernels of dtf's own for what the library cannot do.
#pragma once

#include "device/backend.h"

// Each ends with a kernel that has no op.
extern const dtf_kernel dtf_cuda_matmul_kernels[], dtf_cuda_conv_kernels[], dtf_cuda_pooling_kernels[],
    dtf_cuda_batch_norm_kernels[], dtf_cuda_recurrent_kernels[];
