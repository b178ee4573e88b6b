// A task's event loop: one thread that waits on descriptors and runs posted jobs. Nothing that it runs may block.
#pragma once

#include "base/status.h"

typedef struct dtf_loop dtf_loop;

// Starts the thread, which takes no signals and flushes denormals.
DTF_MUST_USE dtf_status dtf_loop_new(dtf_loop **loop);

// From another thread. Jobs that were posted before it still run; those that they post may not.
void dtf_loop_free(dtf_loop *loop);

bool dtf_loop_is_current(const dtf_loop *loop);

// Embedded in whatever is to be run. It may be posted again, or freed, once `run` has been entered.
typedef struct dtf_loop_job {
    void (*run)(struct dtf_loop_job *job);
    struct dtf_loop_job *next;
} dtf_loop_job;

// From any thread, and allocates nothing. One thread's jobs run in order. From the loop's own thread it makes no system
// call, and the job runs after the next poll, which does not block: long work yields by posting its continuation.
void dtf_loop_post(dtf_loop *loop, dtf_loop_job *job);

// On the loop's thread: withdraws a job, if it has been posted and has not yet run.
void dtf_loop_cancel(dtf_loop *loop, dtf_loop_job *job);

// Runs `function` on the loop's thread and waits for it. On that thread it is a plain call.
void dtf_loop_call(dtf_loop *loop, void (*function)(void *context), void *context);

// What the waiting thread does each time `seconds` pass without the call's return.
typedef struct {
    double seconds;
    void (*overdue)(void *context);
    void *context;
} dtf_loop_reminder;

// The same, with a reminder, which may be NULL.
void dtf_loop_call_reminded(dtf_loop *loop, void (*function)(void *context), void *context,
                            const dtf_loop_reminder *reminder);

enum { DTF_READABLE = 1, DTF_WRITABLE = 2 };

// Embedded in its owner, who sets `fd` and `ready`. Level-triggered; an error or a hang-up counts as DTF_READABLE.
typedef struct dtf_watcher {
    int fd;
    void (*ready)(struct dtf_watcher *watcher, unsigned events);
    unsigned events; // the loop's: what is being waited for, 0 at first
} dtf_watcher;

// On the loop's thread: starts to wait for `events`, or changes them.
DTF_MUST_USE dtf_status dtf_loop_watch(dtf_loop *loop, dtf_watcher *watcher, unsigned events);

// On the loop's thread, inside any callback too, and before the descriptor is closed. The watcher may then be freed.
void dtf_loop_unwatch(dtf_loop *loop, dtf_watcher *watcher);
