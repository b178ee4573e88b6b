// An open GPU: its streams, its memory, and the parts that queue work on it.
#pragma once

#include <cuda_runtime_api.h>

#include "cuda/fault.h"
#include "cuda/queue.h"
#include "device/backend.h"

// Device memory that only grows. What it has outgrown is kept, since queued work may still use it. Empty when zeroed.
typedef struct {
    void *address;
    size_t bytes;
    DTF_VEC(void *) outgrown;
} dtf_cuda_block;

// The first two are numbered as dtf_copy_direction. DTF_CUDA_ERRANDS never waits for another stream.
typedef enum {
    DTF_CUDA_UPLOADS,
    DTF_CUDA_DOWNLOADS,
    DTF_CUDA_COMPUTE,
    DTF_CUDA_ERRANDS,
    DTF_CUDA_STREAMS
} dtf_cuda_lane;

typedef struct dtf_cuda_device {
    int index;
    cudaStream_t streams[DTF_CUDA_STREAMS];
    cudaEvent_t computed; // what a copy stream waits for
    dtf_gpu_fault *fault; // on the device
    dtf_cuda_queue queue;
    struct dtf_cuda_graphs *graphs; // NULL if they are turned off
    struct dtf_cuda_waiter *waiter;

    // For library calls, which take turns on the compute stream. It keeps nothing from one node to the next.
    dtf_cuda_block workspace;
    // NULL until a node needs them.
    struct dtf_cuda_blas *blas;
    struct dtf_cuda_dnn *dnn;
} dtf_cuda_device;

// `call` is the text of a call; an error gives its function's name.
DTF_MUST_USE dtf_status dtf_cuda_status(cudaError_t error, const char *call);
#define DTF_CUDA(call) dtf_cuda_status(call, #call)

// For calls that clean up: they fail only on a broken device, which the work before them has reported.
#define DTF_CUDA_ANYWAY(call) ((void)(call))

// Puts "LABEL: " before an error, unless the label is NULL.
DTF_MUST_USE dtf_status dtf_cuda_blame(dtf_status status, const char *label);

// Adds a line to the file that DTF_CUDA_LOG names, if any. It is for what costs only speed, and so is no error.
DTF_PRINTF(2) void dtf_cuda_note(const dtf_cuda_device *device, const char *format, ...);

DTF_MUST_USE dtf_status dtf_cuda_count(int *count);
DTF_MUST_USE dtf_status dtf_cuda_describe(int index, dtf_device_facts *facts);
DTF_MUST_USE dtf_status dtf_cuda_find_software(int index, dtf_device_software *software);
DTF_MUST_USE dtf_status dtf_cuda_open(int index, void **opened);
void dtf_cuda_close(void *opened);

// CUDA keeps a current device for each thread, so each way into the plug-in that reaches CUDA starts with this.
DTF_MUST_USE dtf_status dtf_cuda_select(const dtf_cuda_device *device);

DTF_MUST_USE dtf_status dtf_cuda_free_bytes(void *device, int64_t *bytes);
DTF_MUST_USE dtf_status dtf_cuda_alloc(void *opened, size_t bytes, void **address);
void dtf_cuda_free(void *device, void *address, size_t bytes);
DTF_MUST_USE dtf_status dtf_cuda_alloc_pinned(void *device, size_t bytes, void **address);
void dtf_cuda_free_pinned(void *device, void *address, size_t bytes);

// `release` is cudaFree or cudaFreeHost, and `address` may be NULL.
void dtf_cuda_give_back(int device_index, cudaError_t (*release)(void *), void *address);

// Changes whenever this process gives memory back.
uint64_t dtf_cuda_memory_epoch(void);

DTF_MUST_USE dtf_status dtf_cuda_block_reserve(dtf_cuda_device *device, dtf_cuda_block *block, size_t bytes);
void dtf_cuda_block_free(int device_index, dtf_cuda_block *block);

// The next `bytes` of a workspace that is being laid out, as an offset that is aligned to 256 bytes.
static inline size_t dtf_cuda_carve(size_t *total, size_t bytes) {
    size_t offset = *total;
    *total += (bytes + 255) / 256 * 256;
    return offset;
}
