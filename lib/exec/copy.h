// Work on the node's own device that is no kernel of its own.
#pragma once

#include <string.h>

#include "exec/gpu.h"

// Its GPU's queue has more to flush.
static inline void dtf_note_queued(const dtf_plan_node *node) {
    node->gpu->queue->unflushed = true;
}

static inline dtf_status dtf_copy_tensor(const dtf_plan_node *node, void *to, const dtf_tensor *from) {
    size_t bytes = to == from->data ? 0 : (size_t)dtf_spec_bytes(&from->spec);
    if (!bytes)
        return DTF_OK;
    if (!node->device.gpu) {
        memcpy(to, from->data, bytes);
        return DTF_OK;
    }
    dtf_status status;
    DTF_WITH_GPU(node->device.gpu,
                 status = node->device.backend->copy_on_device(node->device.handle, to, from->data, bytes));
    dtf_note_queued(node);
    return status;
}
