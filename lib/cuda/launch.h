// The line between dtf's own GPU kernels (cuda/kernels/) and whatever launches them: the CUDA queue, or in tests a
// walk over the same grid on the host.
#pragma once

#include "cuda/fault.h"
#include "cuda/grid.h"
#include "device/backend.h"

// The launcher provides these. It owns `call->state`, which kernels leave alone.

// Queues a kernel on 1 to DTF_GPU_MAX_BLOCKS blocks. Its one parameter is a struct of `size` bytes, aligned to 8, which
// is copied before this returns. It has no padding, and it changes between steps only with the tensors' addresses and
// shapes, an optimizer's rate and a random op's key.
DTF_MUST_USE dtf_status dtf_gpu_launch(dtf_call *call, int kernel, int blocks, const void *arguments, size_t size);

// Device memory of the node's own, aligned to 256 bytes and not zeroed. A run asks at most once, before it launches.
// Asking for no more than before gives the same memory. A block that is outgrown must last until the work queued on it
// has ended.
DTF_MUST_USE dtf_status dtf_gpu_scratch(dtf_call *call, size_t bytes, void **address);

// A copy of the host's `data` on the device, aligned to 256 bytes, that is made on the node's first run and kept. A
// node has at most one, always of the same bytes, and more than 0 of them.
DTF_MUST_USE dtf_status dtf_gpu_constant(dtf_call *call, const void *data, size_t bytes, const void **address);

// Where the node's kernels record a fault. It is the same in every step.
DTF_MUST_USE dtf_status dtf_gpu_faults(dtf_call *call, dtf_gpu_fault_sink *sink);

// Queues a copy into host memory of the node's own, which its `settle` then finds. The size is the same in every run.
DTF_MUST_USE dtf_status dtf_gpu_send_back(dtf_call *call, const void *from, size_t bytes);
const void *dtf_gpu_sent_back(const dtf_call *call);

// The `release` of each of these kernels: frees a node's `state`, which may be NULL.
void dtf_gpu_release(void *state);

// The kernels provide these.

// NULL for an op that is left to cuBLAS or cuDNN, or that has no kernel.
const dtf_kernel *dtf_gpu_find_own_kernel(const char *op);

// Kernels are numbered from 0.
int dtf_gpu_kernel_count(void);
const char *dtf_gpu_kernel_name(int kernel);

// The __global__ function, for cudaLaunchKernel. Only kernels/kernels.cu has it.
const void *dtf_gpu_kernel_address(int kernel);

// These are launches too, so they need no alignment and do nothing for 0 bytes. A copy's ends are the same memory, or
// do not overlap.
DTF_MUST_USE dtf_status dtf_gpu_fill(dtf_call *call, void *to, uint8_t byte, int64_t bytes);
DTF_MUST_USE dtf_status dtf_gpu_copy(dtf_call *call, void *to, const void *from, int64_t bytes);
