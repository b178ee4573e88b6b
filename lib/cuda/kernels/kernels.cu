// The bodies as __global__ functions. Compile it with --fmad=false, so that updates have the CPU's bits.
#include "cuda/kernels/bodies.h"

// Without __grid_constant__, taking the parameter's address would give each thread a copy of it.
#define KERNEL(name) \
    static_assert(sizeof(dtf_gpu_##name##_args) <= DTF_GPU_MAX_ARGUMENT_BYTES, "the arguments are too big"); \
    static_assert(alignof(dtf_gpu_##name##_args) == 8, "the arguments are not aligned as a launcher aligns them"); \
    static __global__ void __launch_bounds__(DTF_GPU_THREADS) \
        dtf_##name##_kernel(const __grid_constant__ dtf_gpu_##name##_args args)

#define ITEMS(name) \
    KERNEL(name) { \
        const int64_t threads = (int64_t)gridDim.x * DTF_GPU_THREADS; \
        _Pragma("unroll 1") for (int64_t item = (int64_t)blockIdx.x * DTF_GPU_THREADS + threadIdx.x; \
                                 item < args.count; item += threads) dtf_gpu_##name(&args, item); \
    }

// A unit ends with a step, and so with a barrier, before the next one uses the shared memory.
#define BLOCKS(name, Shared) \
    KERNEL(name) { \
        __shared__ Shared shared; \
        for (int64_t unit = blockIdx.x; unit < args.count; unit += gridDim.x) \
            dtf_gpu_##name(&args, &shared, dtf_gpu_block{unit, 0, 1}); \
    }

DTF_GPU_KERNELS(ITEMS, BLOCKS)

#define ADDRESS(name) (const void *)dtf_##name##_kernel,
#define BLOCK_ADDRESS(name, Shared) ADDRESS(name)

extern "C" const void *dtf_gpu_kernel_address(int kernel) {
    static const void *const addresses[] = {DTF_GPU_KERNELS(ADDRESS, BLOCK_ADDRESS)};
    return addresses[kernel];
}
