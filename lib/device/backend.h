// The table of functions through which the executor uses a kind of device.
#pragma once

#include <stdatomic.h>

#include "base/pool.h"
#include "ir/tensor.h"

enum { DTF_BACKEND_VERSION = 4 };

// A plug-in exports one `const dtf_backend`, under this name. Its statuses are freed with the program's free().
#define DTF_BACKEND_SYMBOL "dtf_backend_table"

// One run of one node's kernel. Outputs are allocated and have their specs; their contents are undefined.
// Tensors may be empty, are aligned only to their dtype, and output 0 may share an input's memory (dtf_op.in_place).
typedef struct {
    const void *params; // the op's struct
    int input_count, output_count;
    const dtf_tensor *inputs;
    dtf_tensor *outputs;
    int64_t step;          // the number of the update being made, from 1
    int64_t earlier_steps; // those made on other data, after which a warm-up begins again
    dtf_team team;
    void *device; // what the back end's `open` gave
    void *state;  // NULL at first, and kept between steps: scratch and library handles, so that steps allocate nothing

    // An error that is found after `run` has returned starts with "LABEL: ", unless this is NULL. It lasts as long as
    // `state`.
    const char *label;
    bool tf32;             // products may round their factors to TF32; the same in all of a node's calls
    bool own_convolutions; // the device's own kernels, which otherwise take only what its library refuses
} dtf_call;

// Calls for one node never overlap, but may come from different threads.
typedef struct {
    const char *op;
    dtf_status (*run)(dtf_call *call);
    void (*release)(void *state); // optional: free() without it. The node's queued work has ended.

    // For a DTF_OP_SHRINKS op on a device with a queue. Once `when_done` has reported that the call ended well, this
    // lowers the outputs' sizes. It queues nothing and does not wait.
    void (*settle)(dtf_call *call);

    // Optional, in host memory: `run` in instalments, with the same bits. The first `*made` bytes of output 0 are done;
    // it makes some more, and raises that.
    dtf_status (*run_part)(dtf_call *call, int64_t *made);
} dtf_kernel;

typedef struct {
    char name[128]; // "NVIDIA H100 80GB HBM3"
    char uuid[33];  // of the card, in hex
    int64_t memory_bytes;
} dtf_device_facts;

// What a device's results depend on, besides itself and the plug-in.
typedef struct {
    int driver_version;
    const void *libraries[4]; // an address in each one's file, or NULL
} dtf_device_software;

// Called once, on any thread, perhaps before the call that asked for it has returned. It owns the status, is brief, and
// never calls the back end.
typedef void dtf_done_fn(void *context, dtf_status status);

typedef enum { DTF_TO_DEVICE, DTF_TO_HOST } dtf_copy_direction;

enum { DTF_GROUP_ID_BYTES = 128 };

// Sums across the devices of several processes, one device in each.
typedef struct {
    // One member makes the id, and all of them join with it.
    dtf_status (*new_id)(unsigned char id[DTF_GROUP_ID_BYTES]);

    // Blocks until all have joined, or fails soon after `give_up` is set. It may overlap other calls for the device.
    dtf_status (*join)(void *device, const unsigned char id[DTF_GROUP_ID_BYTES], int rank, int rank_count,
                       const atomic_bool *give_up, void **group);

    // Joins the queue of the group's device. All members sum in the same order, and get the same bits. `from` may be
    // `to`. The label is as in dtf_call. Losing a member, here or in `join`, is DTF_UNAVAILABLE, so the run recovers.
    dtf_status (*sum)(void *group, const float *from, float *to, size_t count, const char *label);

    // Makes the group's sums end without waiting for the other members, with undefined results, so that the queue
    // drains. It may overlap other calls for the device, and is followed only by `leave`.
    void (*abort)(void *group);

    // After `abort`, once the queue has drained. It does not wait for the other members.
    void (*leave)(void *group);
} dtf_group_calls;

// Kernels, sums and the three plain copies join the device's queue, and take effect in order. Memory is an address that
// only the device may read, unless `host_memory` is set; such a device also finishes all work before the call returns.
//
// Calls for one device, its kernels' included, come from any thread but one at a time. Calls for different devices may
// overlap. Only `close`, `join`, calls that take or free memory, and the first calls and flushes of a node's work may
// wait for the device.
typedef struct dtf_backend {
    int version;
    const char *type; // "CPU" or "GPU", as in a device's name
    bool host_memory;

    // A device may be opened more than once; each handle has a queue of its own.
    dtf_status (*open)(int index, void **device);
    void (*close)(void *device);

    // `bytes` may be 0. Running out gives the bytes needed and free. What is freed is no longer used by queued work.
    dtf_status (*alloc)(void *device, size_t bytes, void **address);
    void (*free)(void *device, void *address, size_t bytes);

    // Host memory need not be pinned, though a step's is. The caller leaves it alone until `when_done`.
    dtf_status (*copy_to_device)(void *device, void *to, const void *from, size_t bytes);
    dtf_status (*copy_to_host)(void *device, void *to, const void *from, size_t bytes);

    // NULL if the back end lacks the op.
    const dtf_kernel *(*find_kernel)(const char *op);

    // Flushes, and calls `done` once all that is now queued has ended. Calls are answered in order, each with the first
    // fault in the work queued since the one before. Work goes on after a fault in data, such as an id out of range,
    // with undefined results but within its tensors.
    void (*when_done)(void *device, dtf_done_fn *done, void *context);

    // The rest is only for devices without `host_memory`.

    // None of these three opens a device, or takes any of its memory. An error of the first says why there are none,
    // and is DTF_NOT_FOUND unless there may be some. One of the last says that the device is too old, or what it lacks.
    dtf_status (*count)(int *count);
    dtf_status (*describe)(int index, dtf_device_facts *facts);
    dtf_status (*find_software)(int index, dtf_device_software *software);

    dtf_status (*free_bytes)(void *device, int64_t *bytes);

    // Host memory that every device of the back end can copy without the host's help.
    dtf_status (*alloc_pinned)(void *device, size_t bytes, void **address);
    void (*free_pinned)(void *device, void *address, size_t bytes);

    // Within one device. The two ranges do not overlap.
    dtf_status (*copy_on_device)(void *device, void *to, const void *from, size_t bytes);

    // Flushes, and copies on a stream of that direction's own, once all that is now queued has ended. What is queued
    // later does not wait for it. The host's side is pinned. `done` gets only the copy's own errors.
    void (*copy_beside)(void *device, dtf_copy_direction direction, void *to, const void *from, size_t bytes,
                        dtf_done_fn *done, void *context);

    // No more work comes for now. Until then the back end may hold back what is queued. An error goes to `when_done`.
    void (*flush)(void *device);

    const dtf_group_calls *groups; // NULL if it has none

    // Optional, and called before all else: for a back end that borrows the CPU's kernels.
    void (*meet_host)(const struct dtf_backend *cpu);
} dtf_backend;
