// Room for a product's packed operands, which a kernel that multiplies nothing may use too.
#pragma once

enum { DTF_GEMM_WORKSPACE_BYTES = 560 << 10 };

// The calling thread's own, aligned to a cache line. It is made at the first call, and is NULL if that fails.
void *dtf_gemm_workspace(void);
