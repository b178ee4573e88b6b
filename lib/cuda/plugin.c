// The one symbol that the CUDA plug-in exports.
#include <string.h>

#include "cuda/device.h"
#include "cuda/groups.h"
#include "cuda/launch.h"
#include "cuda/layers.h"

static const dtf_kernel *find_kernel(const char *op) {
    static const dtf_kernel *const tables[] = {dtf_cuda_matmul_kernels, dtf_cuda_conv_kernels, dtf_cuda_pooling_kernels,
                                               dtf_cuda_batch_norm_kernels, dtf_cuda_recurrent_kernels};
    for (size_t i = 0; i < DTF_COUNT(tables); i++)
        for (const dtf_kernel *kernel = tables[i]; kernel->op; kernel++)
            if (strcmp(kernel->op, op) == 0)
                return kernel;
    return dtf_gpu_find_own_kernel(op);
}

__attribute__((visibility("default"))) const dtf_backend dtf_backend_table = {
    .version = DTF_BACKEND_VERSION,
    .type = "GPU",
    .open = dtf_cuda_open,
    .close = dtf_cuda_close,
    .alloc = dtf_cuda_alloc,
    .free = dtf_cuda_free,
    .copy_to_device = dtf_cuda_copy_to_device,
    .copy_to_host = dtf_cuda_copy_to_host,
    .find_kernel = find_kernel,
    .when_done = dtf_cuda_when_done,
    .count = dtf_cuda_count,
    .describe = dtf_cuda_describe,
    .find_software = dtf_cuda_find_software,
    .free_bytes = dtf_cuda_free_bytes,
    .alloc_pinned = dtf_cuda_alloc_pinned,
    .free_pinned = dtf_cuda_free_pinned,
    .copy_on_device = dtf_cuda_copy_on_device,
    .copy_beside = dtf_cuda_copy_beside,
    .flush = dtf_cuda_flush,
    .groups = &dtf_cuda_group_calls,
};
