// The thread that tells the executor when a stream has reached a point.
//
// It polls events. A host function on the stream would start later, hold the stream up, and never run after an error
// that breaks the context.
#pragma once

#include "cuda/device.h"

typedef struct dtf_cuda_ticket {
    dtf_status status;                    // what is already known to have failed
    const char *first_label, *last_label; // of the work that it ends, or NULL
    dtf_gpu_fault *fault;                 // NULL, or a pinned record that stays with the ticket and is clear when taken

    // The waiter's own.
    dtf_done_fn *done;
    void *context;
    cudaEvent_t event;
    bool recorded;
    double posted_at;
    struct dtf_cuda_ticket *next;
} dtf_cuda_ticket;

DTF_MUST_USE dtf_status dtf_cuda_waiter_start(dtf_cuda_device *device);

// First answers what has been posted.
void dtf_cuda_waiter_stop(dtf_cuda_device *device);

DTF_NEVER_NULL dtf_cuda_ticket *dtf_cuda_ticket_take(dtf_cuda_device *device, dtf_done_fn *done, void *context);

// The ticket is answered once all that is now on that stream has ended, and after the stream's earlier tickets.
void dtf_cuda_ticket_post(dtf_cuda_device *device, dtf_cuda_lane lane, dtf_cuda_ticket *ticket);
