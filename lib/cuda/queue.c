#include "cuda/queue.h"

#include <string.h>

#include "cuda/device.h"
#include "cuda/graphs.h"
#include "cuda/launch.h"
#include "cuda/waiter.h"

// The GPU starts on a very long step before all of it is recorded.
enum { MOST_HELD_BACK = 2048, ARGUMENT_ALIGNMENT = 8 };

void dtf_cuda_queue_free(dtf_cuda_queue *queue) {
    free(queue->commands.items);
    free(queue->bytes);
    dtf_status_free(queue->error);
}

void dtf_cuda_record(dtf_cuda_device *device, dtf_cuda_command command, const void *arguments) {
    dtf_cuda_queue *queue = &device->queue;
    command.offset = queue->byte_count;
    queue->byte_count += (command.size + ARGUMENT_ALIGNMENT - 1) / ARGUMENT_ALIGNMENT * ARGUMENT_ALIGNMENT;
    if (queue->byte_count > queue->byte_capacity) {
        queue->byte_capacity = 2 * queue->byte_count;
        queue->bytes = dtf_realloc(queue->bytes, queue->byte_capacity, 1);
    }
    memcpy(queue->bytes + command.offset, arguments, command.size);
    DTF_PUSH(&queue->commands, command);
    if (command.label) {
        queue->first_label = queue->first_label ? queue->first_label : command.label;
        queue->last_label = command.label;
    }
    if (queue->commands.count >= MOST_HELD_BACK)
        dtf_cuda_flush(device);
}

dtf_status dtf_cuda_issue(dtf_cuda_device *device, const dtf_cuda_list *list, size_t index) {
    const dtf_cuda_command *command = &list->commands[index];
    void *arguments = list->bytes + command->offset;
    if (command->kind != DTF_CUDA_KERNEL)
        return dtf_cuda_blame(command->issue(device, arguments), command->label);
    dim3 grid = {(unsigned)command->blocks, 1, 1}, block = {DTF_GPU_THREADS, 1, 1};
    const void *function = dtf_gpu_kernel_address(command->kernel);
    dtf_status status =
        DTF_CUDA(cudaLaunchKernel(function, grid, block, &arguments, 0, device->streams[DTF_CUDA_COMPUTE]));
    if (!status)
        return DTF_OK;
    return dtf_cuda_blame(dtf_context(status, "kernel %s", dtf_gpu_kernel_name(command->kernel)), command->label);
}

// After an error the rest is still issued: other processes wait for its sums, and the fault record must be cleared.
static dtf_status issue_list(dtf_cuda_device *device, const dtf_cuda_list *list) {
    dtf_status status = DTF_OK;
    if (!dtf_cuda_replay(device, list, &status))
        for (size_t i = 0; i < list->count; i++)
            status = dtf_status_first(status, dtf_cuda_issue(device, list, i));
    return status;
}

static dtf_status issue_all(dtf_cuda_device *device) {
    const dtf_cuda_queue *queue = &device->queue;
    const dtf_cuda_command *commands = queue->commands.items;
    DTF_TRY(dtf_cuda_select(device));
    dtf_status status = DTF_OK;
    for (size_t first = 0, end; first < queue->commands.count; first = end) {
        end = first + 1;
        while (commands[first].kind != DTF_CUDA_ALONE && end < queue->commands.count &&
               commands[end].kind != DTF_CUDA_ALONE)
            end++;
        dtf_cuda_list list = {commands + first, end - first, queue->bytes};
        status = dtf_status_first(status, issue_list(device, &list));
    }
    return status;
}

void dtf_cuda_flush(void *opened) {
    dtf_cuda_device *device = opened;
    dtf_cuda_queue *queue = &device->queue;
    if (queue->commands.count)
        queue->error = dtf_status_first(queue->error, issue_all(device));
    queue->commands.count = queue->byte_count = 0;
}

static dtf_status issue_copy(dtf_cuda_device *device, const void *arguments) {
    const dtf_cuda_copy *copy = arguments;
    return DTF_CUDA(cudaMemcpyAsync(copy->to, copy->from, copy->bytes, (enum cudaMemcpyKind)copy->kind,
                                    device->streams[DTF_CUDA_COMPUTE]));
}

// `host` is the end that may not be pinned, if any. The driver stages such a copy as it is called, which no graph can.
static dtf_status record_copy(dtf_cuda_device *device, dtf_cuda_copy copy, const void *host) {
    if (copy.bytes == 0)
        return DTF_OK;
    dtf_cuda_command command = {DTF_CUDA_COPY, .issue = issue_copy, .size = sizeof copy};
    if (host) {
        struct cudaPointerAttributes attributes;
        DTF_TRY(dtf_cuda_select(device));
        DTF_TRY(DTF_CUDA(cudaPointerGetAttributes(&attributes, host)));
        if (attributes.type != cudaMemoryTypeHost)
            command.kind = DTF_CUDA_ALONE;
    }
    dtf_cuda_record(device, command, &copy);
    return DTF_OK;
}

dtf_status dtf_cuda_copy_to_device(void *device, void *to, const void *from, size_t bytes) {
    return record_copy(device, (dtf_cuda_copy){to, from, bytes, cudaMemcpyHostToDevice}, from);
}

dtf_status dtf_cuda_copy_to_host(void *device, void *to, const void *from, size_t bytes) {
    return record_copy(device, (dtf_cuda_copy){to, from, bytes, cudaMemcpyDeviceToHost}, to);
}

dtf_status dtf_cuda_copy_on_device(void *device, void *to, const void *from, size_t bytes) {
    return record_copy(device, (dtf_cuda_copy){to, from, bytes, cudaMemcpyDeviceToDevice}, NULL);
}

static dtf_status start_beside(dtf_cuda_device *device, dtf_cuda_lane lane, void *to, const void *from, size_t bytes) {
    enum cudaMemcpyKind kind = lane == DTF_CUDA_UPLOADS ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    DTF_TRY(dtf_cuda_select(device));
    DTF_TRY(DTF_CUDA(cudaEventRecord(device->computed, device->streams[DTF_CUDA_COMPUTE])));
    DTF_TRY(DTF_CUDA(cudaStreamWaitEvent(device->streams[lane], device->computed, 0)));
    return bytes ? DTF_CUDA(cudaMemcpyAsync(to, from, bytes, kind, device->streams[lane])) : DTF_OK;
}

void dtf_cuda_copy_beside(void *device, dtf_copy_direction direction, void *to, const void *from, size_t bytes,
                          dtf_done_fn *done, void *context) {
    dtf_cuda_lane lane = direction == DTF_TO_DEVICE ? DTF_CUDA_UPLOADS : DTF_CUDA_DOWNLOADS;
    dtf_cuda_flush(device);
    dtf_cuda_ticket *ticket = dtf_cuda_ticket_take(device, done, context);
    ticket->status = start_beside(device, lane, to, from, bytes);
    dtf_cuda_ticket_post(device, lane, ticket);
}

static dtf_status issue_clearing(dtf_cuda_device *device, const void *arguments) {
    void *const *record = arguments;
    return DTF_CUDA(cudaMemsetAsync(*record, 0, sizeof(dtf_gpu_fault), device->streams[DTF_CUDA_COMPUTE]));
}

static dtf_status fetch_fault(dtf_cuda_device *device, dtf_cuda_ticket *ticket) {
    dtf_status status = DTF_OK;
    if (!ticket->fault) {
        void *pinned;
        status = dtf_cuda_alloc_pinned(device, sizeof *ticket->fault, &pinned);
        ticket->fault = status ? NULL : memset(pinned, 0, sizeof *ticket->fault);
    }
    if (!status) {
        dtf_cuda_copy copy = {ticket->fault, device->fault, sizeof *ticket->fault, cudaMemcpyDeviceToHost};
        status = record_copy(device, copy, NULL);
    }
    dtf_cuda_command clearing = {DTF_CUDA_LIBRARY, .issue = issue_clearing, .size = sizeof device->fault};
    dtf_cuda_record(device, clearing, &device->fault);
    return status;
}

void dtf_cuda_when_done(void *opened, dtf_done_fn *done, void *context) {
    dtf_cuda_device *device = opened;
    dtf_cuda_queue *queue = &device->queue;
    dtf_cuda_ticket *ticket = dtf_cuda_ticket_take(device, done, context);
    dtf_status status = queue->may_fault ? fetch_fault(device, ticket) : DTF_OK;
    dtf_cuda_flush(device);
    ticket->status = dtf_status_first(queue->error, status);
    ticket->first_label = queue->first_label;
    ticket->last_label = queue->last_label;
    queue->error = DTF_OK;
    queue->may_fault = false;
    queue->first_label = queue->last_label = NULL;
    dtf_cuda_ticket_post(device, DTF_CUDA_COMPUTE, ticket);
}
