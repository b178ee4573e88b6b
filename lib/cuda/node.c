// The launcher's side of cuda/launch.h.
#include "cuda/node.h"

#include "cuda/launch.h"

dtf_cuda_node *dtf_cuda_node_of(dtf_call *call) {
    if (!call->state) {
        dtf_cuda_node *node = call->state = DTF_NEW(dtf_cuda_node);
        node->device_index = ((const dtf_cuda_device *)call->device)->index;
    }
    return call->state;
}

void dtf_gpu_release(void *state) {
    dtf_cuda_node *node = state;
    if (!node)
        return;
    dtf_cuda_block_free(node->device_index, &node->scratch);
    dtf_cuda_block_free(node->device_index, &node->constant);
    dtf_cuda_give_back(node->device_index, cudaFreeHost, node->sent_back);
    free(node->plan);
    free(node);
}

dtf_status dtf_gpu_launch(dtf_call *call, int kernel, int blocks, const void *arguments, size_t size) {
    dtf_cuda_command command = {DTF_CUDA_KERNEL, kernel, blocks, .size = size, .label = call->label};
    dtf_cuda_record(call->device, command, arguments);
    return DTF_OK;
}

dtf_status dtf_gpu_scratch(dtf_call *call, size_t bytes, void **address) {
    dtf_cuda_block *scratch = &dtf_cuda_node_of(call)->scratch;
    DTF_TRY(dtf_cuda_block_reserve(call->device, scratch, bytes));
    *address = scratch->address;
    return DTF_OK;
}

// Waits for this copy only, and not for the queue.
static dtf_status upload_now(dtf_cuda_device *device, void *to, const void *from, size_t bytes) {
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY(DTF_CUDA(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, device->streams[DTF_CUDA_ERRANDS])));
    return DTF_CUDA(cudaStreamSynchronize(device->streams[DTF_CUDA_ERRANDS]));
}

dtf_status dtf_gpu_constant(dtf_call *call, const void *data, size_t bytes, const void **address) {
    dtf_cuda_node *node = dtf_cuda_node_of(call);
    if (!node->has_constant) {
        DTF_TRY(dtf_cuda_block_reserve(call->device, &node->constant, bytes));
        DTF_TRY(upload_now(call->device, node->constant.address, data, bytes));
        node->has_constant = true;
    }
    *address = node->constant.address;
    return DTF_OK;
}

dtf_status dtf_gpu_faults(dtf_call *call, dtf_gpu_fault_sink *sink) {
    dtf_cuda_device *device = call->device;
    device->queue.may_fault = true;
    *sink = (dtf_gpu_fault_sink){device->fault, (intptr_t)call->label};
    return DTF_OK;
}

dtf_status dtf_gpu_send_back(dtf_call *call, const void *from, size_t bytes) {
    dtf_cuda_node *node = dtf_cuda_node_of(call);
    if (!node->sent_back)
        DTF_TRY(dtf_cuda_alloc_pinned(call->device, bytes, &node->sent_back));
    return dtf_cuda_copy_to_host(call->device, node->sent_back, from, bytes);
}

const void *dtf_gpu_sent_back(const dtf_call *call) {
    return ((const dtf_cuda_node *)call->state)->sent_back;
}
