// Device and pinned memory, straight from CUDA: the executor keeps what it gets, so a steady step asks for none.
#include <inttypes.h>

#include "cuda/device.h"

static _Atomic uint64_t epoch;

uint64_t dtf_cuda_memory_epoch(void) {
    return atomic_load(&epoch);
}

dtf_status dtf_cuda_free_bytes(void *device, int64_t *bytes) {
    size_t available, total;
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY(DTF_CUDA(cudaMemGetInfo(&available, &total)));
    *bytes = (int64_t)available;
    return DTF_OK;
}

dtf_status dtf_cuda_alloc(void *opened, size_t bytes, void **address) {
    dtf_cuda_device *device = opened;
    DTF_TRY(dtf_cuda_select(device));
    cudaError_t error = cudaMalloc(address, DTF_MAX(bytes, 1));
    if (error != cudaErrorMemoryAllocation)
        return dtf_cuda_status(error, "cudaMalloc");
    int64_t available;
    DTF_TRY(dtf_cuda_free_bytes(device, &available));
    return dtf_fail(DTF_FAILED, "GPU %d is out of memory: %zu bytes (%s) are needed, and %" PRId64 " (%s) are free",
                    device->index, bytes, dtf_bytes_text((int64_t)bytes).chars, available,
                    dtf_bytes_text(available).chars);
}

void dtf_cuda_give_back(int device_index, cudaError_t (*release)(void *), void *address) {
    if (!address)
        return;
    atomic_fetch_add(&epoch, 1);
    DTF_CUDA_ANYWAY(cudaSetDevice(device_index));
    DTF_CUDA_ANYWAY(release(address));
}

void dtf_cuda_free(void *device, void *address, size_t bytes) {
    (void)bytes;
    dtf_cuda_give_back(((dtf_cuda_device *)device)->index, cudaFree, address);
}

dtf_status dtf_cuda_alloc_pinned(void *device, size_t bytes, void **address) {
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY_IN(DTF_CUDA(cudaHostAlloc(address, DTF_MAX(bytes, 1), cudaHostAllocPortable)),
               "cannot pin %s of host memory", dtf_bytes_text((int64_t)bytes).chars);
    return DTF_OK;
}

void dtf_cuda_free_pinned(void *device, void *address, size_t bytes) {
    (void)bytes;
    dtf_cuda_give_back(((dtf_cuda_device *)device)->index, cudaFreeHost, address);
}

dtf_status dtf_cuda_block_reserve(dtf_cuda_device *device, dtf_cuda_block *block, size_t bytes) {
    if (block->address && bytes <= block->bytes)
        return DTF_OK;
    // Growing by half at least bounds what is outgrown.
    bytes = DTF_MAX(bytes, block->bytes + block->bytes / 2);
    void *address;
    DTF_TRY(dtf_cuda_alloc(device, bytes, &address));
    if (block->address)
        DTF_PUSH(&block->outgrown, block->address);
    block->address = address;
    block->bytes = bytes;
    return DTF_OK;
}

void dtf_cuda_block_free(int device_index, dtf_cuda_block *block) {
    DTF_EACH (address, &block->outgrown)
        dtf_cuda_give_back(device_index, cudaFree, *address);
    dtf_cuda_give_back(device_index, cudaFree, block->address);
    free(block->outgrown.items);
    *block = (dtf_cuda_block){0};
}
