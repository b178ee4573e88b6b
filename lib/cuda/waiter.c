#include "cuda/waiter.h"

#include <sched.h>

#include "base/clock.h"
#include "base/thread.h"
#include "cuda/groups.h"

// A sleep lasts longer than a small model's step, so the thread spins at first.
#define SPIN_SECONDS 2e-3
#define SHORT_WAIT_SECONDS 0.1
#define SHORT_NAP_SECONDS 20e-6
#define LONG_NAP_SECONDS 1e-3
#define DEADLINE_SECONDS 1800.0

typedef struct dtf_cuda_waiter {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t posted;
    struct {
        dtf_cuda_ticket *first, *last;
    } lanes[DTF_CUDA_STREAMS];
    int waiting;
    dtf_cuda_ticket *spare;
    bool stopping;
} dtf_cuda_waiter;

// CUDA does not say which launch broke the context.
static dtf_status blame_all(const dtf_cuda_ticket *ticket, dtf_status status) {
    if (!status || ticket->first_label == ticket->last_label)
        return dtf_cuda_blame(status, ticket->first_label);
    return dtf_context(status, "between %s and %s (CUDA_LAUNCH_BLOCKING=1 tells which node)", ticket->first_label,
                       ticket->last_label);
}

static bool has_ended(dtf_cuda_device *device, dtf_cuda_ticket *ticket) {
    cudaError_t error = ticket->recorded ? cudaEventQuery(ticket->event) : cudaSuccess;
    dtf_status status = DTF_OK;
    if (error == cudaErrorNotReady) {
        if (dtf_now() - ticket->posted_at < DEADLINE_SECONDS)
            return false;
        dtf_cuda_abort_groups(device);
        status = dtf_fail(DTF_FAILED, "GPU %d has not finished after %s", device->index,
                          dtf_duration_text(DEADLINE_SECONDS).chars);
    } else if (error != cudaSuccess) {
        status = dtf_context(dtf_cuda_status(error, "cudaEventQuery"), "GPU %d failed", device->index);
    }
    ticket->status = dtf_status_first(ticket->status, blame_all(ticket, status));
    return true;
}

static dtf_status take_fault(dtf_cuda_ticket *ticket) {
    if (!ticket->fault || ticket->fault->kind == DTF_GPU_NO_FAULT)
        return DTF_OK;
    dtf_gpu_fault fault = *ticket->fault;
    *ticket->fault = (dtf_gpu_fault){0};
    return dtf_cuda_blame(dtf_gpu_fault_status(&fault), (const char *)(intptr_t)fault.node);
}

// Called and returns with the lock held.
static bool answer_first(dtf_cuda_device *device, dtf_cuda_lane lane) {
    dtf_cuda_waiter *waiter = device->waiter;
    dtf_cuda_ticket *ticket = waiter->lanes[lane].first;
    if (!ticket)
        return false;
    pthread_mutex_unlock(&waiter->lock);
    bool ended = has_ended(device, ticket);
    pthread_mutex_lock(&waiter->lock);
    if (!ended)
        return false;
    dtf_status status = ticket->status;
    if (lane == DTF_CUDA_COMPUTE)
        status = dtf_status_first(dtf_status_first(status, dtf_cuda_group_failure(device)), take_fault(ticket));
    dtf_done_fn *done = ticket->done;
    void *context = ticket->context;

    // It is spare before `done` runs, so that the next step gets the same one and its graph needs no change.
    waiter->lanes[lane].first = ticket->next;
    waiter->waiting--;
    ticket->next = waiter->spare;
    waiter->spare = ticket;
    pthread_mutex_unlock(&waiter->lock);
    done(context, status);
    pthread_mutex_lock(&waiter->lock);
    return true;
}

static void pause_after(dtf_cuda_device *device, double waited) {
    if (waited < SPIN_SECONDS) {
        sched_yield();
        return;
    }
    dtf_cuda_watch_groups(device);
    dtf_sleep(waited < SHORT_WAIT_SECONDS ? SHORT_NAP_SECONDS : LONG_NAP_SECONDS);
}

static void *answer_tickets(void *context) {
    dtf_cuda_device *device = context;
    dtf_cuda_waiter *waiter = device->waiter;
    DTF_CUDA_ANYWAY(cudaSetDevice(device->index));
    pthread_mutex_lock(&waiter->lock);
    for (double since = dtf_now(); waiter->waiting || !waiter->stopping;) {
        bool progress = !waiter->waiting;
        if (!waiter->waiting)
            pthread_cond_wait(&waiter->posted, &waiter->lock);
        for (dtf_cuda_lane lane = 0; lane < DTF_CUDA_STREAMS; lane++)
            progress |= answer_first(device, lane);
        if (progress) {
            since = dtf_now();
        } else {
            pthread_mutex_unlock(&waiter->lock);
            pause_after(device, dtf_now() - since);
            pthread_mutex_lock(&waiter->lock);
        }
    }
    pthread_mutex_unlock(&waiter->lock);
    return NULL;
}

static void free_waiter(dtf_cuda_device *device) {
    pthread_cond_destroy(&device->waiter->posted);
    pthread_mutex_destroy(&device->waiter->lock);
    free(device->waiter);
    device->waiter = NULL;
}

dtf_status dtf_cuda_waiter_start(dtf_cuda_device *device) {
    dtf_cuda_waiter *waiter = device->waiter = DTF_NEW(dtf_cuda_waiter);
    pthread_mutex_init(&waiter->lock, NULL);
    dtf_cond_init(&waiter->posted);
    dtf_status status = dtf_thread_start(&waiter->thread, "dtf-gpu", answer_tickets, device);
    if (status)
        free_waiter(device);
    return status;
}

void dtf_cuda_waiter_stop(dtf_cuda_device *device) {
    dtf_cuda_waiter *waiter = device->waiter;
    if (!waiter)
        return;
    pthread_mutex_lock(&waiter->lock);
    waiter->stopping = true;
    pthread_cond_signal(&waiter->posted);
    pthread_mutex_unlock(&waiter->lock);
    pthread_join(waiter->thread, NULL);
    for (dtf_cuda_ticket *ticket = waiter->spare, *next; ticket; ticket = next) {
        next = ticket->next;
        if (ticket->event)
            DTF_CUDA_ANYWAY(cudaEventDestroy(ticket->event));
        dtf_cuda_free_pinned(device, ticket->fault, sizeof *ticket->fault);
        free(ticket);
    }
    free_waiter(device);
}

dtf_cuda_ticket *dtf_cuda_ticket_take(dtf_cuda_device *device, dtf_done_fn *done, void *context) {
    dtf_cuda_waiter *waiter = device->waiter;
    pthread_mutex_lock(&waiter->lock);
    dtf_cuda_ticket *ticket = waiter->spare;
    if (ticket)
        waiter->spare = ticket->next;
    pthread_mutex_unlock(&waiter->lock);
    ticket = ticket ? ticket : DTF_NEW(dtf_cuda_ticket);
    *ticket = (dtf_cuda_ticket){.fault = ticket->fault, .done = done, .context = context, .event = ticket->event};
    return ticket;
}

static dtf_status record_event(dtf_cuda_device *device, dtf_cuda_lane lane, dtf_cuda_ticket *ticket) {
    DTF_TRY(dtf_cuda_select(device));
    if (!ticket->event)
        DTF_TRY(DTF_CUDA(cudaEventCreateWithFlags(&ticket->event, cudaEventDisableTiming)));
    return DTF_CUDA(cudaEventRecord(ticket->event, device->streams[lane]));
}

void dtf_cuda_ticket_post(dtf_cuda_device *device, dtf_cuda_lane lane, dtf_cuda_ticket *ticket) {
    dtf_cuda_waiter *waiter = device->waiter;
    dtf_status status = record_event(device, lane, ticket);
    ticket->recorded = !status;
    if (status) {
        // The answer lets the caller free what the stream uses.
        dtf_cuda_abort_groups(device);
        DTF_CUDA_ANYWAY(cudaStreamSynchronize(device->streams[lane]));
    }
    ticket->status = dtf_status_first(ticket->status, blame_all(ticket, status));
    ticket->posted_at = dtf_now();
    pthread_mutex_lock(&waiter->lock);
    if (waiter->lanes[lane].first)
        waiter->lanes[lane].last->next = ticket;
    else
        waiter->lanes[lane].first = ticket;
    waiter->lanes[lane].last = ticket;
    waiter->waiting++;
    pthread_cond_signal(&waiter->posted);
    pthread_mutex_unlock(&waiter->lock);
}
