// A device's queue. Work is recorded as plain bytes and given to CUDA at a flush, so that a list that comes again can
// be recognized and replayed as one CUDA graph.
#pragma once

#include "base/memory.h"
#include "device/backend.h"

struct dtf_cuda_device;

// Puts one command on the compute stream. The device is current.
typedef dtf_status dtf_cuda_issue_fn(struct dtf_cuda_device *device, const void *arguments);

typedef enum {
    DTF_CUDA_KERNEL,  // one of dtf's own; a graph can take new arguments and a new grid for it
    DTF_CUDA_COPY,    // of a dtf_cuda_copy; a graph can take new addresses for it
    DTF_CUDA_LIBRARY, // a graph serves only the same arguments, which must be values without padding
    DTF_CUDA_ALONE,   // never part of a graph
} dtf_cuda_command_kind;

typedef struct {
    dtf_cuda_command_kind kind;
    int kernel, blocks;       // DTF_CUDA_KERNEL
    dtf_cuda_issue_fn *issue; // the others
    size_t offset, size;      // of its arguments, in the list's bytes
    const char *label;
} dtf_cuda_command;

typedef struct {
    void *to;
    const void *from;
    size_t bytes;
    int64_t kind; // an enum cudaMemcpyKind
} dtf_cuda_copy;

// Consecutive commands.
typedef struct {
    const dtf_cuda_command *commands;
    size_t count;
    char *bytes;
} dtf_cuda_list;

// Empty when zeroed.
typedef struct {
    DTF_VEC(dtf_cuda_command) commands;
    char *bytes;
    size_t byte_count, byte_capacity;

    // Since the last dtf_cuda_when_done:
    dtf_status error; // the first
    bool may_fault;
    const char *first_label, *last_label;
} dtf_cuda_queue;

void dtf_cuda_queue_free(dtf_cuda_queue *queue);

// Copies the arguments, and sets the command's offset.
void dtf_cuda_record(struct dtf_cuda_device *device, dtf_cuda_command command, const void *arguments);

static inline void dtf_cuda_record_library(const dtf_call *call, dtf_cuda_issue_fn *issue, const void *arguments,
                                           size_t size) {
    dtf_cuda_command command = {DTF_CUDA_LIBRARY, .issue = issue, .size = size, .label = call->label};
    dtf_cuda_record(call->device, command, arguments);
}

// An error has the command's label.
DTF_MUST_USE dtf_status dtf_cuda_issue(struct dtf_cuda_device *device, const dtf_cuda_list *list, size_t index);

// As in dtf_backend.
DTF_MUST_USE dtf_status dtf_cuda_copy_to_device(void *device, void *to, const void *from, size_t bytes);
DTF_MUST_USE dtf_status dtf_cuda_copy_to_host(void *device, void *to, const void *from, size_t bytes);
DTF_MUST_USE dtf_status dtf_cuda_copy_on_device(void *device, void *to, const void *from, size_t bytes);
void dtf_cuda_copy_beside(void *device, dtf_copy_direction direction, void *to, const void *from, size_t bytes,
                          dtf_done_fn *done, void *context);
void dtf_cuda_flush(void *opened);
void dtf_cuda_when_done(void *opened, dtf_done_fn *done, void *context);
