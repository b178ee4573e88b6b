// The table of functions through which the executor uses a kind of device.
#pragma once

#include "base/pool.h"
#include "tensor/tensor.h"

enum { DTF_BACKEND_VERSION = 1 };

// One run of one node's kernel. Outputs are allocated and have their specs; their contents are undefined.
// Tensors may be empty, are aligned only to their dtype, and output 0 may share an input's memory (dtf_op.in_place).
typedef struct {
    const void *params; // the op's struct
    int input_count, output_count;
    const dtf_tensor *inputs;
    dtf_tensor *outputs;
    int64_t step; // the number of the update being made, from 1
    dtf_team team;
    void *device; // what the back end's `open` gave
    void *state;  // NULL at first, and kept between steps: scratch and library handles, so that steps allocate nothing
} dtf_call;

// Calls for one node never overlap, but may come from different threads.
typedef struct {
    const char *op;
    dtf_status (*run)(dtf_call *call);
    void (*release)(void *state); // optional: free() without it
} dtf_kernel;

// Kernels and copies join the device's queue and take effect in order. Memory is an address that only the device may
// read, unless `host_memory` is set; such a device also finishes all work before the call returns.
typedef struct dtf_backend {
    int version;
    const char *type; // "CPU" or "GPU", as in a device's name
    bool host_memory;

    dtf_status (*open)(int index, void **device);
    void (*close)(void *device);

    dtf_status (*alloc)(void *device, size_t bytes, void **address);
    void (*free)(void *device, void *address, size_t bytes);
    dtf_status (*copy_to_device)(void *device, void *to, const void *from, size_t bytes);
    dtf_status (*copy_to_host)(void *device, void *to, const void *from, size_t bytes);

    // NULL if the back end lacks the op.
    const dtf_kernel *(*find_kernel)(const char *op);

    // Calls `done`, on any thread, once all that is now queued has ended.
    void (*when_done)(void *device, void (*done)(void *context, dtf_status status), void *context);
} dtf_backend;
