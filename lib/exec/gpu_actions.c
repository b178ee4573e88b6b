// Kernels on a GPU, and the copies to and from it.
#include "exec/gpu.h"

#include <string.h>

#include "exec/record.h"

// A smaller copy joins the queue: on a stream of its own it would cost more in waits than it gained by overlapping.
enum { SMALLEST_COPY_BESIDE = 1 << 20 };

static void settle(dtf_plan_node *node) {
    DTF_WITH_GPU(node->device.gpu, node->kernel->settle(&node->call));
    dtf_node_finish(node);
}

dtf_status dtf_act_gpu_kernel(dtf_plan_node *node, bool *finished) {
    dtf_gpu_queue *queue = node->gpu->queue;
    DTF_TRY(dtf_node_prepare_call(node));
    dtf_status status;
    DTF_WITH_GPU(queue->device.gpu, status = node->kernel->run(&node->call));
    queue->unflushed = true;
    // An update's inputs have been checked, and nothing may wait between its first write and its last.
    if (!node->gpu->writes_variable)
        dtf_gpu_note_risk(node);
    if (!status && (node->source->op->flags & DTF_OP_SHRINKS)) {
        dtf_gpu_await(queue, node, settle);
        *finished = false;
    }
    return status;
}

// An alias or a copy is as sound as what it follows.
dtf_status dtf_act_gpu_view(dtf_plan_node *node, bool *finished) {
    node->gpu->fence = 0;
    for (int i = 0; i < dtf_node_earlier_count(node); i++) {
        const dtf_plan_node *earlier = dtf_node_earlier(node, i);
        if (earlier->device.gpu == node->device.gpu)
            node->gpu->fence = DTF_MAX(node->gpu->fence, earlier->gpu->fence);
    }
    return node->gpu->plain(node, finished);
}

// --- Between the host and a GPU

static dtf_status deliver(dtf_plan_node *sender) {
    dtf_status status = dtf_hand_over(sender, &sender->gpu->arriving);
    dtf_tensor_release(&sender->gpu->arriving);
    return status;
}

static void count_ended(dtf_plan_node *sender) {
    if (--sender->gpu->awaited)
        return;
    dtf_tensor_release(&sender->gpu->staged);
    dtf_status status = deliver(sender);
    if (status)
        dtf_node_fail(sender, status);
    else
        dtf_node_finish(sender);
}

static void take_copy(dtf_loop_job *job) {
    dtf_plan_node *sender = DTF_OWNER(job, dtf_errand, back_on_loop)->node;
    dtf_executor *executor = sender->lane->plan->executor;
    dtf_status outcome = sender->errand->outcome;
    sender->errand->outcome = DTF_OK;
    if (outcome)
        dtf_node_fail(sender, outcome);
    if (!executor->halted)
        count_ended(sender);
    if (dtf_schedule_came_back(executor, true))
        dtf_schedule_run(executor);
}

static void copy_ended(void *context, dtf_status status) {
    dtf_plan_node *sender = context;
    sender->errand->outcome = status;
    if (dtf_gpu_is_abandoned(sender->gpu->queue))
        return;
    sender->errand->back_on_loop.run = take_copy;
    dtf_loop_post(sender->lane->plan->executor->setting.loop, &sender->errand->back_on_loop);
}

// Both buffers stay the Send's until it has ended.
static void copy_beside(dtf_plan_node *sender, dtf_copy_direction direction, const void *from, size_t bytes) {
    dtf_device device = sender->gpu->queue->device;
    sender->gpu->awaited++;
    dtf_schedule_goes_away(sender->lane->plan->executor, true);
    DTF_WITH_GPU(device.gpu, device.backend->copy_beside(device.handle, direction, sender->gpu->arriving.data, from,
                                                         bytes, copy_ended, sender));
}

static dtf_status copy_in_queue(dtf_plan_node *sender, dtf_copy_direction direction, const void *from, size_t bytes) {
    if (!bytes)
        return DTF_OK;
    dtf_device device = sender->gpu->queue->device;
    __auto_type copy = direction == DTF_TO_HOST ? device.backend->copy_to_host : device.backend->copy_to_device;
    dtf_status status;
    DTF_WITH_GPU(device.gpu, status = copy(device.handle, sender->gpu->arriving.data, from, bytes));
    sender->gpu->queue->unflushed = true;
    return status;
}

static dtf_status make_destination(dtf_plan_node *sender) {
    sender->gpu->arriving.spec = dtf_node_input(sender, 0)->spec;
    return dtf_shelf_take(sender->gpu->receiver->outputs[0].shelf, &sender->gpu->arriving);
}

// A variable is always copied first, since an update may come before the device has read it.
static dtf_status stage(dtf_plan_node *sender, const dtf_tensor *source, size_t bytes) {
    if (source->buffer && source->buffer->shelf->pinned) {
        sender->gpu->staged = dtf_tensor_share(source);
        return DTF_OK;
    }
    DTF_TRY(dtf_shelf_take(sender->gpu->staging, &sender->gpu->staged));
    if (bytes)
        memcpy(sender->gpu->staged.data, source->data, bytes);
    return DTF_OK;
}

dtf_status dtf_act_upload(dtf_plan_node *node, bool *finished) {
    const dtf_tensor *source = dtf_node_input(node, 0);
    size_t bytes = (size_t)dtf_spec_bytes(&source->spec);
    DTF_TRY(make_destination(node));
    DTF_TRY(stage(node, source, bytes));
    if (bytes >= SMALLEST_COPY_BESIDE) {
        copy_beside(node, DTF_TO_DEVICE, node->gpu->staged.data, bytes);
        *finished = false;
        return DTF_OK;
    }
    DTF_TRY(copy_in_queue(node, DTF_TO_DEVICE, node->gpu->staged.data, bytes));
    dtf_gpu_hold(node->gpu->queue, &node->gpu->staged);
    return deliver(node);
}

dtf_status dtf_act_download(dtf_plan_node *node, bool *finished) {
    const dtf_tensor *source = dtf_node_input(node, 0);
    size_t bytes = (size_t)dtf_spec_bytes(&source->spec);
    DTF_TRY(make_destination(node));
    // Only the queue's order keeps another lane's update out of a copy of its variable.
    bool beside = bytes >= SMALLEST_COPY_BESIDE && !node->on_loop;
    if (!beside)
        DTF_TRY(copy_in_queue(node, DTF_TO_HOST, source->data, bytes));
    node->gpu->awaited++;
    dtf_gpu_await(node->gpu->queue, node, count_ended);
    if (beside) {
        dtf_gpu_send_fence(node->gpu->queue);
        copy_beside(node, DTF_TO_HOST, source->data, bytes);
    }
    *finished = false;
    return DTF_OK;
}

// --- The next step's examples, gathered while the GPU works on this one

void dtf_gather_ahead(dtf_executor *executor) {
    DTF_EACH (each, &executor->gpu_batches) {
        dtf_plan_node *node = *each;
        const dtf_steps *tickets = &node->lane->tickets;
        if (node->gpu->gathered_for || !tickets->count || tickets->items[0] == DTF_STOP_TICKET)
            continue;
        double began = executor->recording ? dtf_host_time() : 0;
        dtf_status status = dtf_gather_batch(node, tickets->items[0], &node->gpu->arriving);
        if (executor->recording)
            dtf_record_action(node, began, true);
        node->gpu->gathered_for = status ? 0 : tickets->items[0];
        dtf_status_free(status); // the step will meet it again
    }
}

dtf_status dtf_act_batch_ahead(dtf_plan_node *node, bool *finished) {
    if (node->gpu->gathered_for != node->lane->step)
        return node->gpu->plain(node, finished);
    node->call.outputs[0] = node->gpu->arriving;
    node->gpu->arriving = (dtf_tensor){0};
    node->gpu->gathered_for = 0;
    return DTF_OK;
}
