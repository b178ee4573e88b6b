// A task's open devices, and their memory.
#pragma once

#include <pthread.h>

#include "device/backend.h"
#include "net/loop.h"

// A device with a queue, shared by all of a task's runs. Only the event loop adds to the queue.
typedef struct dtf_gpu {
    const dtf_backend *backend;
    void *handle;
    int number; // among those that the process sees
    dtf_device_facts facts;

    // An ended run's work has not finished. Nothing is given back from then on, since that would wait for it.
    atomic_bool stuck;

    pthread_mutex_t lock; // around every call of the back end, and for the member below
    int64_t bytes_used;

    pthread_mutex_t staging_lock;
    void *staging; // pinned, for copies outside a step
} dtf_gpu;

// How often a wait for a GPU looks whether another has given it up.
#define DTF_STUCK_LOOK_SECONDS 1.0

// A device as one run uses it.
typedef struct {
    const dtf_backend *backend;
    void *handle;
    dtf_gpu *gpu;         // NULL for a CPU
    int64_t memory_limit; // on the task's tensors there, or 0
} dtf_device;

DTF_MUST_USE dtf_status dtf_gpu_open(const dtf_backend *backend, int number, dtf_gpu **gpu);
void dtf_gpu_close(dtf_gpu *gpu); // NULL is allowed

// Evaluates an expression that calls the back end.
#define DTF_WITH_GPU(gpu, ...) \
    do { \
        pthread_mutex_lock(&(gpu)->lock); \
        __VA_ARGS__; \
        pthread_mutex_unlock(&(gpu)->lock); \
    } while (0)

DTF_MUST_USE dtf_status dtf_device_alloc(dtf_device device, size_t bytes, void **address);
void dtf_device_free(dtf_device device, void *address, size_t bytes);
void dtf_gpu_free_pinned(dtf_gpu *gpu, void *address, size_t bytes);

// How many more bytes a GPU can give this run.
DTF_MUST_USE dtf_status dtf_device_room(dtf_device device, int64_t *bytes);

// Copies between host memory and the device's, from a thread other than the loop's, and waits. Updates are made, or
// queued, on the loop, so a copy of up to 4 MB never sees half of one.
DTF_MUST_USE dtf_status dtf_device_copy(dtf_device device, dtf_loop *loop, dtf_copy_direction direction, void *to,
                                        const void *from, size_t bytes);

enum { DTF_GATHER_BYTES = 4 << 20 };

typedef struct {
    const void *address; // on the device
    size_t bytes;
} dtf_device_span;

// The same for spans of at most DTF_GATHER_BYTES in all, with one wait. They are laid end to end in host memory.
DTF_MUST_USE dtf_status dtf_device_gather(dtf_device device, dtf_loop *loop, const dtf_device_span *spans, size_t count,
                                          void *to);
