#include "gpu/host.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "cuda/launch.h"

// A bigger block is mapped, and costs only the pages that are touched.
enum { ALIGNMENT = 256, BIGGEST_FILLED_BLOCK = 1 << 30 };

host_gpu_controls host_gpu;

typedef struct {
    char *start;
    size_t bytes;
} block;

typedef struct {
    DTF_VEC(block) blocks;
    dtf_gpu_fault fault;
} device_state;

typedef struct {
    device_state *device;
    block scratch, constant;
    void *sent_back;
} node_state;

static dtf_status allocate(void *device, size_t bytes, void **address) {
    if (bytes > BIGGEST_FILLED_BLOCK) {
        *address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (*address == MAP_FAILED)
            return dtf_fail_errno(DTF_FAILED, "cannot map %zu bytes", bytes);
    } else {
        if (posix_memalign(address, ALIGNMENT, bytes))
            return dtf_fail(DTF_FAILED, "cannot allocate %zu bytes", bytes);
        memset(*address, 0xff, bytes);
    }
    DTF_PUSH(&((device_state *)device)->blocks, (block){*address, bytes});
    return DTF_OK;
}

static void release(void *device, void *address, size_t bytes) {
    device_state *state = device;
    DTF_EACH (known, &state->blocks)
        if (known->start == address)
            *known = state->blocks.items[--state->blocks.count];
    if (bytes > BIGGEST_FILLED_BLOCK)
        munmap(address, bytes);
    else
        free(address);
}

static node_state *node_of(dtf_call *call) {
    if (!call->state)
        call->state = DTF_NEW(node_state);
    node_state *node = call->state;
    node->device = call->device;
    return node;
}

static bool is_host_address(const device_state *device, uintptr_t word) {
    DTF_EACH (known, &device->blocks)
        if (word - (uintptr_t)known->start <= known->bytes)
            return false;
    // Heap and stack lie above this. Below it, a big count might be taken for an address in a sanitizer's shadow.
    if (word < UINT64_C(1) << 46 || word == (uintptr_t)&device->fault)
        return false;
    unsigned char resident;
    return mincore((void *)(word - word % (uintptr_t)getpagesize()), 1, &resident) == 0;
}

dtf_status dtf_gpu_launch(dtf_call *call, int kernel, int blocks, const void *arguments, size_t size) {
    const char *name = dtf_gpu_kernel_name(kernel);
    if (blocks < 1 || blocks > DTF_GPU_MAX_BLOCKS || size > DTF_GPU_MAX_ARGUMENT_BYTES ||
        size != gpu_grid_argument_size(kernel))
        return dtf_fail(DTF_FAILED, "%s cannot be launched on %d blocks with %zu bytes", name, blocks, size);
    for (size_t at = 0; at < size; at += sizeof(uintptr_t)) {
        uintptr_t word;
        memcpy(&word, (const char *)arguments + at, sizeof word);
        if (is_host_address(call->device, word))
            return dtf_fail(DTF_FAILED, "%s has an address of the host's at byte %zu of its arguments", name, at);
    }
    uint64_t launch[] = {host_gpu.digest, (uint64_t)kernel, (uint64_t)blocks, dtf_hash_bytes(arguments, size)};
    host_gpu.digest = dtf_hash_bytes(launch, sizeof launch);
    if (host_gpu.only_last)
        gpu_grid_run_end(kernel, arguments, host_gpu.only_last);
    else if (!host_gpu.idle)
        gpu_grid_run(kernel, host_gpu.most_blocks ? DTF_MIN(blocks, host_gpu.most_blocks) : blocks, arguments,
                     host_gpu.order);
    return DTF_OK;
}

static void release_block(node_state *node, block *memory) {
    if (memory->start)
        release(node->device, memory->start, memory->bytes);
    *memory = (block){0};
}

static dtf_status grow(node_state *node, block *memory, size_t bytes, void **address) {
    if (memory->bytes < bytes) {
        release_block(node, memory);
        DTF_TRY(allocate(node->device, bytes, address));
        *memory = (block){*address, bytes};
    }
    *address = memory->start;
    return DTF_OK;
}

dtf_status dtf_gpu_scratch(dtf_call *call, size_t bytes, void **address) {
    node_state *node = node_of(call);
    return grow(node, &node->scratch, bytes, address);
}

dtf_status dtf_gpu_constant(dtf_call *call, const void *data, size_t bytes, const void **address) {
    node_state *node = node_of(call);
    void *copy;
    DTF_TRY(grow(node, &node->constant, bytes, &copy));
    *address = memcpy(copy, data, bytes);
    return DTF_OK;
}

dtf_status dtf_gpu_faults(dtf_call *call, dtf_gpu_fault_sink *sink) {
    *sink = (dtf_gpu_fault_sink){.record = &((device_state *)call->device)->fault};
    return DTF_OK;
}

dtf_status dtf_gpu_send_back(dtf_call *call, const void *from, size_t bytes) {
    node_state *node = node_of(call);
    node->sent_back = memcpy(dtf_realloc(node->sent_back, bytes, 1), from, bytes);
    return DTF_OK;
}

const void *dtf_gpu_sent_back(const dtf_call *call) {
    return ((const node_state *)call->state)->sent_back;
}

void dtf_gpu_release(void *state) {
    node_state *node = state;
    if (!node)
        return;
    release_block(node, &node->scratch);
    release_block(node, &node->constant);
    free(node->sent_back);
    free(node);
}

static dtf_status open_device(int index, void **device) {
    (void)index;
    *device = DTF_NEW(device_state);
    return DTF_OK;
}

static void close_device(void *device) {
    free(((device_state *)device)->blocks.items);
    free(device);
}

static dtf_status copy(void *device, void *to, const void *from, size_t bytes) {
    (void)device;
    if (bytes)
        memcpy(to, from, bytes);
    return DTF_OK;
}

static void when_done(void *device, dtf_done_fn *done, void *context) {
    dtf_gpu_fault *fault = &((device_state *)device)->fault;
    dtf_status status = dtf_gpu_fault_status(fault);
    *fault = (dtf_gpu_fault){0};
    done(context, status);
}

const dtf_backend host_gpu_backend = {
    .version = DTF_BACKEND_VERSION,
    .type = "GPU",
    .host_memory = true,
    .open = open_device,
    .close = close_device,
    .alloc = allocate,
    .free = release,
    .copy_to_device = copy,
    .copy_to_host = copy,
    .find_kernel = dtf_gpu_find_own_kernel,
    .when_done = when_done,
};
