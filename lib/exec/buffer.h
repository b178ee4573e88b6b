// Counted references to device memory, recycled by size so that a steady step allocates nothing.
// All of it belongs to the event loop's thread.
#pragma once

#include "base/memory.h"
#include "exec/device.h"

// The free buffers of one size on one device. The last one freed is the first reused, while it is still in cache.
// For a GPU it is the oldest, so that each step has the addresses of the one before, and the device can replay it.
typedef struct dtf_shelf {
    dtf_device device;
    size_t bytes;
    bool oldest_first;
    bool pinned; // host memory that the device can copy
    struct dtf_buffer *free;
    DTF_VEC(struct dtf_buffer *) all;
    struct dtf_shelf *smaller; // its own, for tensors far below their bound; or NULL
} dtf_shelf;

typedef struct dtf_buffer {
    void *data;
    int references, number; // it is the shelf's first, second...
    dtf_shelf *shelf;
    struct dtf_buffer *next_free;
} dtf_buffer;

typedef DTF_VEC(dtf_shelf *) dtf_shelves;

// Sizes are rounded up by at most an eighth, so that tensors of nearly one size share a shelf.
dtf_shelf *dtf_shelf_for(dtf_shelves *shelves, dtf_device device, int64_t bytes);
dtf_shelf *dtf_pinned_shelf_for(dtf_shelves *shelves, dtf_device gpu, int64_t bytes);

// Frees every buffer, in use or not.
void dtf_shelves_free(dtf_shelves *shelves);

// Gives the tensor a buffer with one reference.
DTF_MUST_USE dtf_status dtf_shelf_take(dtf_shelf *shelf, dtf_tensor *tensor);

// The same for a tensor that will not outgrow its spec. A plan's bound may be far above that, as where one list is much
// longer than the rest, and then a host gives it less.
DTF_MUST_USE dtf_status dtf_shelf_take_fitting(dtf_shelf *shelf, dtf_tensor *tensor);

// A stored tensor has no buffer, and these do nothing to it.
static inline dtf_tensor dtf_tensor_share(const dtf_tensor *tensor) {
    if (tensor->buffer)
        tensor->buffer->references++;
    return *tensor;
}

// The spec stays, for readers of the shape alone.
static inline void dtf_tensor_release(dtf_tensor *tensor) {
    dtf_buffer *buffer = tensor->buffer;
    if (buffer && --buffer->references == 0) {
        buffer->next_free = buffer->shelf->free;
        buffer->shelf->free = buffer;
    }
    tensor->buffer = NULL;
    tensor->data = NULL;
}
