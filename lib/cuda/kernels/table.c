#include <string.h>

#include "base/memory.h"
#include "cuda/launch.h"

// Each ends with a kernel that has no op.
extern const dtf_kernel dtf_gpu_apply_kernels[];
extern const dtf_kernel dtf_gpu_array_kernels[];
extern const dtf_kernel dtf_gpu_cumsum_kernels[];
extern const dtf_kernel dtf_gpu_elementwise_kernels[];
extern const dtf_kernel dtf_gpu_embedding_kernels[];
extern const dtf_kernel dtf_gpu_index_kernels[];
extern const dtf_kernel dtf_gpu_layer_norm_kernels[];
extern const dtf_kernel dtf_gpu_moments_kernels[];
extern const dtf_kernel dtf_gpu_random_kernels[];
extern const dtf_kernel dtf_gpu_reduce_kernels[];
extern const dtf_kernel dtf_gpu_softmax_kernels[];
extern const dtf_kernel dtf_gpu_top_k_kernels[];

static const dtf_kernel *const families[] = {
    dtf_gpu_apply_kernels,     dtf_gpu_array_kernels,  dtf_gpu_cumsum_kernels,     dtf_gpu_elementwise_kernels,
    dtf_gpu_embedding_kernels, dtf_gpu_index_kernels,  dtf_gpu_layer_norm_kernels, dtf_gpu_moments_kernels,
    dtf_gpu_random_kernels,    dtf_gpu_reduce_kernels, dtf_gpu_softmax_kernels,    dtf_gpu_top_k_kernels,
};

const dtf_kernel *dtf_gpu_find_own_kernel(const char *op) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_kernel *kernel = families[i]; kernel->op; kernel++)
            if (strcmp(kernel->op, op) == 0)
                return kernel;
    return NULL;
}
