// The runtime's devices and memory.
#include <stdio.h>
#include <sys/mman.h>

#include "cuda/double/double.h"

enum { MOST_DEVICES = 8, PINNED = -1, ALIGNMENT = 256, GUARD_BYTE = 0x5a, MOST_POISONED_BYTES = 1 << 16 };
#define DEVICE_BYTES ((size_t)4 << 30)
#define HUGE_PAGE ((size_t)2 << 20)
#define ARENA_BYTES ((size_t)16 << 30)

_Thread_local int double_current_device;

static int visible_devices(int physical[MOST_DEVICES]) {
    const char *setting = getenv("DTF_CUDA_DOUBLE_GPUS"), *list = getenv("CUDA_VISIBLE_DEVICES");
    int total = setting ? (int)DTF_MIN(strtol(setting, NULL, 10), MOST_DEVICES) : 1, count = 0;
    for (; !list && count < total; count++)
        physical[count] = count;
    // The list ends at the first entry that names no device.
    for (char *end; list && count < total; list = *end == ',' ? end + 1 : NULL) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= total)
            break;
        physical[count++] = (int)index;
    }
    return count;
}

int double_physical_device(int device) {
    int physical[MOST_DEVICES];
    return device >= 0 && device < visible_devices(physical) ? physical[device] : -1;
}

bool double_has_fault(int device, const char *fault) {
    const char *faults = getenv("DTF_CUDA_DOUBLE_FAULTS");
    DTF_AUTO_FREE char *entry = faults ? dtf_format("%d:%s", double_physical_device(device), fault) : NULL;
    return faults && strstr(faults, entry);
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    DOUBLE_ENTER(cudaErrorUnknown);
    *driverVersion = double_settings.driver_version < 0 ? CUDART_VERSION : double_settings.driver_version;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    DOUBLE_ENTER(cudaErrorUnknown);
    if (double_settings.driver_version >= 0 && double_settings.driver_version / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    int physical[MOST_DEVICES];
    *count = visible_devices(physical);
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
    DOUBLE_ENTER(cudaErrorUnknown);
    if (double_physical_device(device) < 0)
        return cudaErrorInvalidDevice;
    *prop = (struct cudaDeviceProp){.name = "Emulated GPU", .totalGlobalMem = DEVICE_BYTES};
    prop->major = double_has_fault(device, "old") ? 3 : 12;
    prop->minor = 5;
    prop->uuid.bytes[15] = (char)double_physical_device(device);
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    DOUBLE_ENTER(cudaErrorUnknown);
    if (double_physical_device(device) < 0)
        return cudaErrorInvalidDevice;
    double_current_device = device;
    return cudaSuccess;
}

const char *cudaGetErrorName(cudaError_t error) {
    switch (error) {
#define NAMED(name) \
    case name: \
        return #name
        NAMED(cudaErrorInvalidValue);
        NAMED(cudaErrorInvalidConfiguration);
        NAMED(cudaErrorInvalidDevice);
        NAMED(cudaErrorInvalidResourceHandle);
        NAMED(cudaErrorIllegalAddress);
        NAMED(cudaErrorIllegalState);
        NAMED(cudaErrorMemoryAllocation);
        NAMED(cudaErrorStreamCaptureUnsupported);
        NAMED(cudaErrorStreamCaptureInvalidated);
    default:
        return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorIllegalAddress ? "an illegal memory access was encountered" : "the stand-in refuses";
}

typedef struct {
    char *start;
    size_t bytes;
    int device;
    uint64_t serial;
} block;

// Device blocks lie in one mapping, in order, each followed by guard bytes. The lowest gap is reused at once.
typedef DTF_VEC(block *) block_list;
static block_list device_blocks, pinned_blocks;
static char *arena;
static size_t arena_used, device_used[MOST_DEVICES];
static uint64_t serials;

static size_t room_for(size_t bytes) {
    return (bytes / ALIGNMENT + 2) * ALIGNMENT;
}

static size_t whole_huge_pages(size_t bytes) {
    return (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

// Its protection changes all the time, which is far cheaper for huge pages.
static char *new_arena(void) {
    void *mapped = mmap(NULL, ARENA_BYTES + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return NULL;
    madvise(mapped, ARENA_BYTES + HUGE_PAGE, MADV_HUGEPAGE);
    return (char *)whole_huge_pages((uintptr_t)mapped);
}

void double_expose_memory(bool exposed) {
    static int depth;
    depth += exposed ? 1 : -1;
    if (arena_used && depth == exposed && mprotect(arena, arena_used, exposed ? PROT_READ | PROT_WRITE : PROT_NONE))
        abort();
}

static block **find(const block_list *list, const void *address, size_t bytes) {
    DTF_EACH (b, list) {
        size_t offset = (uintptr_t)address - (uintptr_t)(*b)->start;
        if (offset < (*b)->bytes && bytes <= (*b)->bytes - offset)
            return b;
    }
    return NULL;
}

uint64_t double_device_block(int device, const void *address, size_t bytes) {
    block **found = find(&device_blocks, address, bytes);
    return found && (*found)->device == device ? (*found)->serial : 0;
}

uint64_t double_pinned_block(const void *address, size_t bytes) {
    block **found = find(&pinned_blocks, address, bytes);
    return found ? (*found)->serial : 0;
}

static void insert(block_list *list, size_t place, block made) {
    block *kept = double_new(sizeof *kept);
    *kept = made;
    kept->serial = ++serials;
    DTF_PUSH(list, kept);
    memmove(list->items + place + 1, list->items + place, (list->count - 1 - place) * sizeof *list->items);
    list->items[place] = kept;
}

static void erase(block_list *list, block **place) {
    double_delete(*place);
    memmove(place, place + 1, (size_t)(list->items + --list->count - place) * sizeof *place);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
    DOUBLE_ENTER_RUNTIME();
    *total = DEVICE_BYTES;
    *free = DEVICE_BYTES - device_used[double_current_device];
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **devPtr, size_t size) {
    DOUBLE_ENTER_RUNTIME();
    if (double_forbid_capture())
        return cudaErrorStreamCaptureUnsupported;
    arena = arena ? arena : new_arena();
    if (!arena || double_has_fault(double_current_device, "full") ||
        size > DEVICE_BYTES - device_used[double_current_device])
        return cudaErrorMemoryAllocation;
    *devPtr = NULL;
    if (size == 0)
        return cudaSuccess;
    char *start = arena;
    size_t place = 0;
    for (; place < device_blocks.count && (size_t)(device_blocks.items[place]->start - start) < room_for(size); place++)
        start = device_blocks.items[place]->start + room_for(device_blocks.items[place]->bytes);
    if ((size_t)(start - arena) + room_for(size) > ARENA_BYTES)
        return cudaErrorMemoryAllocation;
    insert(&device_blocks, place, (block){start, size, .device = double_current_device});
    device_used[double_current_device] += size;
    arena_used = DTF_MAX(arena_used, whole_huge_pages((size_t)(start - arena) + room_for(size)));
    double_expose_memory(true);
    memset(start, 0xff, DTF_MIN(size, MOST_POISONED_BYTES));
    memset(start + size, GUARD_BYTE, room_for(size) - size);
    double_expose_memory(false);
    *devPtr = start;
    return cudaSuccess;
}

// The plug-in has no way to report this from a free.
static void die(const char *reason) {
    fprintf(stderr, "the CUDA stand-in: %s\n", reason);
    abort();
}

cudaError_t cudaFree(void *devPtr) {
    DOUBLE_ENTER_ANYWAY();
    if (double_forbid_capture())
        die("cudaFree during a capture");
    cudaError_t error = double_drain(double_current_device);
    block **found = find(&device_blocks, devPtr, 1);
    if (!found || (*found)->start != devPtr)
        die("cudaFree of what cudaMalloc did not give");
    const block *b = *found;
    double_expose_memory(true);
    for (size_t i = b->bytes; i < room_for(b->bytes); i++)
        if (b->start[i] != GUARD_BYTE)
            die("something wrote past the end of a block of device memory");
    double_expose_memory(false);
    device_used[b->device] -= b->bytes;
    erase(&device_blocks, found);
    return error;
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags) {
    DOUBLE_ENTER_RUNTIME();
    if (double_forbid_capture())
        return cudaErrorStreamCaptureUnsupported;
    if (flags != cudaHostAllocPortable)
        return cudaErrorInvalidValue;
    if (size > DEVICE_BYTES || posix_memalign(pHost, ALIGNMENT, size))
        return cudaErrorMemoryAllocation;
    memset(*pHost, 0xff, DTF_MIN(size, MOST_POISONED_BYTES));
    insert(&pinned_blocks, pinned_blocks.count, (block){*pHost, size, .device = PINNED});
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *ptr) {
    DOUBLE_ENTER_ANYWAY();
    if (double_forbid_capture())
        die("cudaFreeHost during a capture");
    cudaError_t error = double_drain(double_current_device);
    block **found = find(&pinned_blocks, ptr, 1);
    if (!found || (*found)->start != ptr)
        die("cudaFreeHost of what cudaHostAlloc did not give");
    erase(&pinned_blocks, found);
    free(ptr);
    return error;
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *ptr) {
    DOUBLE_ENTER_RUNTIME();
    *attributes = (struct cudaPointerAttributes){
        .type = find(&pinned_blocks, ptr, 1)   ? cudaMemoryTypeHost
                : find(&device_blocks, ptr, 1) ? cudaMemoryTypeDevice
                                               : cudaMemoryTypeUnregistered,
    };
    return cudaSuccess;
}
