// The CPU back end. Each family's file defines one array of kernels, ended by a kernel without an op.
#pragma once

#include "device/backend.h"
#include "ops/window.h"

extern const dtf_backend dtf_cpu_backend;

// Keeps the math libraries from starting threads of their own. It sets environment variables, so call it first in main.
void dtf_cpu_prepare_environment(void);

// Roughly how many elements of cheap work repay handing them to another thread.
enum { DTF_CPU_GRAIN = 1 << 16 };

// The grain for dtf_parallel_for, for items that each cost as much as `elements` cheap ones.
static inline int64_t dtf_cpu_grain(int64_t elements) {
    return elements > 0 ? 1 + (DTF_CPU_GRAIN - 1) / elements : DTF_CPU_GRAIN;
}

// Room for one call, aligned to a cache line and not zeroed. It is kept in `call->state` and only ever grows, so the
// kernel must have no other state and no `release`.
DTF_MUST_USE dtf_status dtf_cpu_scratch(dtf_call *call, size_t bytes, void **scratch);

// Whether a float32 op with so many inputs can be a step of a Fused node.
bool dtf_cpu_fuses(const char *op, int input_count);

// Whether a convolution can be a PooledConv2D.
bool dtf_cpu_pools_conv(const dtf_window *window);
