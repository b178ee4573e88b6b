#include "cpu/cpu.h"

#include <string.h>

#include "base/memory.h"

extern const dtf_kernel dtf_cpu_source_kernels[];
extern const dtf_kernel dtf_cpu_variable_kernels[];
extern const dtf_kernel dtf_cpu_apply_kernels[];
extern const dtf_kernel dtf_cpu_bfloat16_kernels[];
extern const dtf_kernel dtf_cpu_random_kernels[];
extern const dtf_kernel dtf_cpu_binary_kernels[];
extern const dtf_kernel dtf_cpu_unary_kernels[];
extern const dtf_kernel dtf_cpu_matmul_kernels[];
extern const dtf_kernel dtf_cpu_reduce_kernels[];
extern const dtf_kernel dtf_cpu_softmax_kernels[];
extern const dtf_kernel dtf_cpu_array_kernels[];
extern const dtf_kernel dtf_cpu_embedding_kernels[];
extern const dtf_kernel dtf_cpu_layer_norm_kernels[];
extern const dtf_kernel dtf_cpu_batch_norm_kernels[];
extern const dtf_kernel dtf_cpu_conv_kernels[];
extern const dtf_kernel dtf_cpu_pooling_kernels[];
extern const dtf_kernel dtf_cpu_fused_kernels[];
extern const dtf_kernel dtf_cpu_ranks_kernels[];
extern const dtf_kernel dtf_cpu_index_kernels[];
extern const dtf_kernel dtf_cpu_cumsum_kernels[];
extern const dtf_kernel dtf_cpu_top_k_kernels[];
extern const dtf_kernel dtf_cpu_recurrent_kernels[];
extern const dtf_kernel dtf_cpu_table_kernels[];
extern const dtf_kernel dtf_cpu_bag_kernels[];

static const dtf_kernel *const families[] = {
    dtf_cpu_binary_kernels,     dtf_cpu_unary_kernels,      dtf_cpu_matmul_kernels, dtf_cpu_reduce_kernels,
    dtf_cpu_softmax_kernels,    dtf_cpu_array_kernels,      dtf_cpu_source_kernels, dtf_cpu_variable_kernels,
    dtf_cpu_apply_kernels,      dtf_cpu_bfloat16_kernels,   dtf_cpu_random_kernels, dtf_cpu_embedding_kernels,
    dtf_cpu_layer_norm_kernels, dtf_cpu_batch_norm_kernels, dtf_cpu_conv_kernels,   dtf_cpu_pooling_kernels,
    dtf_cpu_fused_kernels,      dtf_cpu_ranks_kernels,      dtf_cpu_index_kernels,  dtf_cpu_cumsum_kernels,
    dtf_cpu_top_k_kernels,      dtf_cpu_recurrent_kernels,  dtf_cpu_table_kernels,  dtf_cpu_bag_kernels,
};

enum { CACHE_LINE = 64 };

void dtf_cpu_prepare_environment(void) {
    (void)setenv("OPENBLAS_NUM_THREADS", "1", 1);
    (void)setenv("OMP_NUM_THREADS", "1", 1);
    // With a binding policy, loading OpenMP would pin the loading thread and all its later children to one core.
    (void)setenv("OMP_PROC_BIND", "false", 1);
}

static dtf_status out_of_memory(size_t bytes) {
    return dtf_fail(DTF_FAILED, "out of memory: cannot allocate %s (%zu bytes)", dtf_bytes_text((int64_t)bytes).chars,
                    bytes);
}

// The block's first cache line holds its size.
dtf_status dtf_cpu_scratch(dtf_call *call, size_t bytes, void **scratch) {
    if (!call->state || *(size_t *)call->state < bytes) {
        void *block = NULL;
        if (bytes > SIZE_MAX / 2 || posix_memalign(&block, CACHE_LINE, CACHE_LINE + bytes))
            return out_of_memory(bytes);
        *(size_t *)block = bytes;
        free(call->state);
        call->state = block;
    }
    *scratch = (char *)call->state + CACHE_LINE;
    return DTF_OK;
}

static dtf_status open_device(int index, void **device) {
    (void)index;
    *device = NULL;
    return DTF_OK;
}

static void close_device(void *device) {
    (void)device;
}

static dtf_status allocate(void *device, size_t bytes, void **address) {
    (void)device;
    *address = dtf_host_alloc(bytes);
    return *address ? DTF_OK : out_of_memory(bytes);
}

static void release(void *device, void *address, size_t bytes) {
    (void)device;
    dtf_host_free(address, bytes);
}

static dtf_status copy(void *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes && to != from)
        memcpy(to, from, bytes);
    return DTF_OK;
}

static const dtf_kernel *find_kernel(const char *op) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_kernel *kernel = families[i]; kernel->op; kernel++)
            if (strcmp(kernel->op, op) == 0)
                return kernel;
    return NULL;
}

static void when_done(void *device, void (*done)(void *context, dtf_status status), void *context) {
    (void)device;
    done(context, DTF_OK);
}

const dtf_backend dtf_cpu_backend = {
    .version = DTF_BACKEND_VERSION,
    .type = "CPU",
    .host_memory = true,
    .open = open_device,
    .close = close_device,
    .alloc = allocate,
    .free = release,
    .copy_to_device = copy,
    .copy_to_host = copy,
    .find_kernel = find_kernel,
    .when_done = when_done,
};
