#include "gpu_check/trial.h"

#include <string.h>

#include "device/wait.h"

enum { STEP = 3, UNWRITTEN = 0xff }; // as a float, the second is NaN

static int slot_count(const dtf_node *node) {
    return node->input_count + node->output_count;
}

static const dtf_spec *spec_of(const dtf_node *node, int slot) {
    return slot < node->input_count ? dtf_input_spec(node, slot) : &node->outputs[slot - node->input_count];
}

static size_t bytes_of(const dtf_node *node, int slot) {
    return (size_t)dtf_spec_bytes(spec_of(node, slot));
}

dtf_status dtf_trial_open(dtf_trial *trial, dtf_arena *arena) {
    const dtf_node *node = trial->node;
    trial->on_device = DTF_ARENA_ARRAY(arena, dtf_tensor, slot_count(node));
    trial->results = DTF_ARENA_ARRAY(arena, dtf_tensor, slot_count(node));
    for (int slot = 0; slot < slot_count(node); slot++) {
        if (slot < node->input_count && dtf_input_in_mask(node->op->shape_only, slot))
            continue;
        void *address = NULL;
        DTF_TRY(trial->backend->alloc(trial->device, bytes_of(node, slot), &address));
        trial->on_device[slot].data = address;
        trial->results[slot].data = dtf_arena_alloc(arena, bytes_of(node, slot), 1);
    }
    return DTF_OK;
}

static dtf_status queue_work(dtf_trial *trial, const dtf_kernel *kernel, dtf_call *call, const dtf_tensor *inputs) {
    const dtf_node *node = trial->node;
    for (int slot = 0; slot < slot_count(node); slot++) {
        dtf_tensor *there = &trial->on_device[slot];
        there->spec = *spec_of(node, slot);
        if (!there->data)
            continue;
        size_t bytes = bytes_of(node, slot);
        const void *from =
            slot < node->input_count ? inputs[slot].data : memset(trial->results[slot].data, UNWRITTEN, bytes);
        DTF_TRY(trial->backend->copy_to_device(trial->device, there->data, from, bytes));
    }
    DTF_TRY(kernel->run(call));
    for (int slot = 0; slot < slot_count(node); slot++)
        if (trial->on_device[slot].data)
            DTF_TRY(trial->backend->copy_to_host(trial->device, trial->results[slot].data, trial->on_device[slot].data,
                                                 bytes_of(node, slot)));
    return DTF_OK;
}

dtf_status dtf_trial_run(dtf_trial *trial, const dtf_tensor *inputs) {
    const dtf_node *node = trial->node;
    const dtf_kernel *kernel = trial->backend->find_kernel(node->op->name);
    if (!kernel)
        return dtf_fail(DTF_FAILED, "there is no %s kernel", trial->backend->type);
    dtf_call call = {
        .params = node->params,
        .input_count = node->input_count,
        .output_count = node->output_count,
        .inputs = trial->on_device,
        .outputs = trial->on_device + node->input_count,
        .step = STEP,
        .device = trial->device,
        .state = trial->state,
        .own_convolutions = trial->own_convolutions,
    };
    dtf_status status = queue_work(trial, kernel, &call, inputs);
    trial->state = call.state;
    DTF_TRY(dtf_status_first(status, dtf_wait_for_device(trial->backend, trial->device)));
    if (kernel->settle)
        kernel->settle(&call);
    for (int slot = 0; slot < slot_count(node); slot++)
        trial->results[slot].spec = trial->on_device[slot].spec;
    return DTF_OK;
}

void dtf_trial_close(dtf_trial *trial) {
    if (trial->state) {
        const dtf_kernel *kernel = trial->backend->find_kernel(trial->node->op->name);
        (kernel->release ? kernel->release : free)(trial->state);
    }
    for (int slot = 0; trial->on_device && slot < slot_count(trial->node); slot++)
        if (trial->on_device[slot].data)
            trial->backend->free(trial->device, trial->on_device[slot].data, bytes_of(trial->node, slot));
}
