// Fences, and the nodes that wait for them.
#include "exec/gpu.h"

#include <inttypes.h>

#include "exec/record.h"

struct dtf_fence {
    dtf_gpu_queue *queue;
    uint64_t number;
    dtf_fence *next;
    dtf_plan_nodes waiters;
    DTF_VEC(dtf_tensor) held;
    bool at_risk; // some of the work before it may fail
    int64_t step; // of training, in which that work was queued; or 0
    double sent;  // if it is recorded

    dtf_status outcome;
    dtf_loop_job back_on_loop;
    bool answered;
};

static void open_fence(dtf_gpu_queue *queue, uint64_t number) {
    dtf_fence *fence = queue->spare;
    if (fence) {
        queue->spare = fence->next;
    } else {
        fence = DTF_NEW(dtf_fence);
        DTF_PUSH(&queue->all, fence);
    }
    *fence = (dtf_fence){queue, number, .waiters = fence->waiters, .held = fence->held};
    queue->open = fence;
}

void dtf_gpu_queue_init(dtf_gpu_queue *queue) {
    open_fence(queue, 1);
}

void dtf_gpu_queue_free(dtf_gpu_queue *queue) {
    DTF_EACH (fence, &queue->all) {
        free((*fence)->waiters.items);
        free((*fence)->held.items);
        free(*fence);
    }
    free(queue->all.items);
}

static void pass(dtf_fence *fence) {
    dtf_executor *executor = fence->queue->executor;
    fence->outcome = dtf_status_first(fence->outcome, dtf_group_check(executor));
    if (fence->outcome)
        dtf_schedule_fail(executor,
                          fence->step ? dtf_context(fence->outcome, "step %" PRId64, fence->step) : fence->outcome);
    fence->queue->fences_passed = fence->number;
    DTF_EACH (tensor, &fence->held)
        dtf_tensor_release(tensor);
    for (size_t i = 0; i < fence->waiters.count && !executor->halted; i++)
        fence->waiters.items[i]->gpu->resume(fence->waiters.items[i]);
    fence->waiters.count = fence->held.count = 0;
}

// Answers that come from different threads may reach the loop out of turn.
static void take_answer(dtf_loop_job *job) {
    dtf_fence *answered = DTF_OWNER(job, dtf_fence, back_on_loop);
    dtf_gpu_queue *queue = answered->queue;
    answered->answered = true;
    if (queue->executor->recording)
        dtf_record_fence(queue->executor, answered->sent);
    for (dtf_fence *fence; (fence = queue->oldest) && fence->answered;) {
        queue->oldest = fence->next;
        pass(fence);
        fence->next = queue->spare;
        queue->spare = fence;
    }
    dtf_executor *executor = queue->executor;
    if (dtf_schedule_came_back(executor, true))
        dtf_schedule_run(executor);
}

static void answer(void *context, dtf_status status) {
    dtf_fence *fence = context;
    fence->outcome = status;
    if (dtf_gpu_is_abandoned(fence->queue))
        return;
    fence->back_on_loop.run = take_answer;
    dtf_loop_post(fence->queue->executor->setting.loop, &fence->back_on_loop);
}

void dtf_gpu_send_fence(dtf_gpu_queue *queue) {
    dtf_fence *fence = queue->open;
    *(queue->oldest ? &queue->newest->next : &queue->oldest) = fence;
    queue->newest = fence;
    fence->sent = queue->executor->recording ? dtf_host_time() : 0;
    open_fence(queue, fence->number + 1);
    queue->unflushed = false;
    dtf_schedule_goes_away(queue->executor, true);
    DTF_WITH_GPU(queue->device.gpu, queue->device.backend->when_done(queue->device.handle, answer, fence));
}

static void flush(dtf_executor *executor) {
    DTF_EACH (each, &executor->gpus) {
        dtf_gpu_queue *queue = *each;
        if (queue->unflushed)
            DTF_WITH_GPU(queue->device.gpu, queue->device.backend->flush(queue->device.handle));
        queue->unflushed = false;
    }
}

// Other runs use the same queues, so no work that may fail is left without a fence: the next one would get its fault.
void dtf_gpus_end_turn(dtf_executor *executor) {
    bool sent = false;
    DTF_EACH (each, &executor->gpus) {
        const dtf_fence *open = (*each)->open;
        if (open->at_risk || open->waiters.count) {
            dtf_gpu_send_fence(*each);
            sent = true;
        }
    }
    flush(executor);
    if (sent && !executor->halted)
        dtf_gather_ahead(executor);
}

void dtf_gpus_drain(dtf_executor *executor) {
    DTF_EACH (queue, &executor->gpus)
        dtf_gpu_send_fence(*queue);
}

void dtf_gpu_note_risk(dtf_plan_node *node) {
    dtf_fence *open = node->gpu->queue->open;
    node->gpu->fence = open->number;
    if (!open->at_risk)
        open->step = node->lane->plan->container ? node->lane->step : 0;
    open->at_risk = true;
}

void dtf_gpu_await(dtf_gpu_queue *queue, dtf_plan_node *node, void (*resume)(dtf_plan_node *node)) {
    node->gpu->resume = resume;
    DTF_PUSH(&queue->open->waiters, node);
}

void dtf_gpu_hold(dtf_gpu_queue *queue, dtf_tensor *tensor) {
    DTF_PUSH(&queue->open->held, *tensor);
    *tensor = (dtf_tensor){0};
}

// A node that is not a write, a sum or a Send can follow what is on its own queue without waiting.
static bool must_wait_for(const dtf_plan_node *node, const dtf_plan_node *earlier) {
    const dtf_gpu_node *before = earlier->gpu;
    if (!earlier->device.gpu || before->fence <= before->queue->fences_passed)
        return false;
    if (dtf_node_is(node->source, "NcclSum"))
        return !dtf_node_is(earlier->source, "NcclSum");
    return earlier->device.gpu != node->device.gpu || node->gpu->writes_variable || dtf_node_is(node->source, "Send");
}

dtf_status dtf_act_guarded(dtf_plan_node *node, bool *finished) {
    for (int i = 0; i < dtf_node_earlier_count(node); i++) {
        const dtf_plan_node *earlier = dtf_node_earlier(node, i);
        if (!must_wait_for(node, earlier))
            continue;
        const dtf_gpu_queue *queue = earlier->gpu->queue;
        dtf_fence *fence = queue->oldest;
        while (fence && fence->number != earlier->gpu->fence)
            fence = fence->next;
        node->gpu->resume = dtf_node_retry;
        DTF_PUSH(&(fence ? fence : queue->open)->waiters, node);
        *finished = false;
        return DTF_OK;
    }
    return node->gpu->guarded(node, finished);
}
