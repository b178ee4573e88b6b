// The executor on a device with a queue.
//
// A node there is finished as soon as its work is queued, and its buffers go back to their shelves at once, since the
// queue is in order. The host learns that work has ended, and of any fault in it, from a *fence*. One goes out when the
// loop has nothing more to queue, so a steady step has one. Whatever would let a result leave the device or change a
// variable is a *guarded* node: it first waits for the fence behind the kernels that it follows.
//
// Tensors cross only between a CPU and a GPU of one task, by a Send and a Recv, and the host's side is pinned.
#pragma once

#include "exec/plan.h"

typedef struct dtf_fence dtf_fence;

// An executor's use of one GPU.
struct dtf_gpu_queue {
    dtf_executor *executor;
    dtf_device device;
    bool unflushed;

    // Fences are numbered from 1. The open one gathers what waits for the work that is being queued.
    uint64_t fences_passed;
    dtf_fence *open, *oldest, *newest, *spare;
    DTF_VEC(dtf_fence *) all;
};

// Then nobody waits for its answers, and the loop may be gone.
static inline bool dtf_gpu_is_abandoned(const dtf_gpu_queue *queue) {
    return queue->device.gpu->stuck && queue->executor->halted;
}

// What a node of an executor with GPUs has besides.
struct dtf_gpu_node {
    dtf_gpu_queue *queue; // that of its device; or for a Send, of the GPU that it copies from or to; or NULL
    uint64_t fence;       // after which its results are known to be sound; 0 if they are
    bool writes_variable;
    dtf_node_action *plain;              // the action that one of those below wraps
    dtf_node_action *guarded;            // its own action, if it is guarded
    void (*resume)(dtf_plan_node *node); // when a fence that it waits for has passed
    dtf_plan_node *receiver;             // of a Send that copies
    dtf_tensor arriving, staged;         // that copy's destination, and for an upload its pinned source
    dtf_shelf *staging;                  // for an upload whose source is not pinned
    int awaited;                         // how many of the fence and the copy have yet to end
    int64_t gathered_for;                // of a Batch: the step whose examples are in `arriving`, or 0
};

// gpu_plan.c: once all routines are planned, gives the nodes that touch a GPU their actions.
DTF_MUST_USE dtf_status dtf_plan_gpus(dtf_executor *executor);
dtf_gpu_queue *dtf_gpu_queue_of(dtf_executor *executor, dtf_device device);

// gpu_queue.c
void dtf_gpu_queue_init(dtf_gpu_queue *queue);
void dtf_gpu_queue_free(dtf_gpu_queue *queue);
void dtf_gpus_end_turn(dtf_executor *executor); // the loop is about to do something else
void dtf_gpus_drain(dtf_executor *executor);    // the executor is halted, and will not be drained until they are
void dtf_gpu_send_fence(dtf_gpu_queue *queue);

// The node's work, just queued, may turn out to have failed.
void dtf_gpu_note_risk(dtf_plan_node *node);

// Until all that is now queued has ended well: calls `resume` only then, or keeps the tensor, which it takes over.
void dtf_gpu_await(dtf_gpu_queue *queue, dtf_plan_node *node, void (*resume)(dtf_plan_node *node));
void dtf_gpu_hold(dtf_gpu_queue *queue, dtf_tensor *tensor);

dtf_node_action dtf_act_guarded;

// gpu_actions.c
dtf_node_action dtf_act_gpu_kernel, dtf_act_gpu_view, dtf_act_upload, dtf_act_download, dtf_act_batch_ahead;
void dtf_gather_ahead(dtf_executor *executor);

// nccl_sum.c
DTF_MUST_USE dtf_status dtf_plan_nccl(dtf_plan_node *node);
void dtf_group_abort(dtf_executor *executor); // from any thread but the loop's
void dtf_group_leave(dtf_executor *executor); // once it has drained

// An error once the group is aborted: its sums are then undefined, though the queue reports no fault.
DTF_MUST_USE dtf_status dtf_group_check(const dtf_executor *executor);

// dtf_loop_call from another thread. A back end's call may wait for the queue, and so hold the loop up behind a sum
// whose peer is gone; if the loop is long in answering, this aborts the group.
void dtf_call_past_sums(dtf_executor *executor, void (*function)(void *context), void *context);
