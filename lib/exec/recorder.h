// Records what a run's executors do on this task, for traces and profiles. Times are dtf_host_time's.
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "net/loop.h"

typedef struct dtf_executor dtf_executor;
typedef struct dtf_recorder dtf_recorder;

typedef struct {
    uint64_t iterations, bytes_received;
} dtf_exec_totals;

// A run's recorders, and its totals. They outlast a generation, and belong to the event loop.
typedef struct {
    dtf_loop *loop;
    dtf_executor *executor;  // the current one, or NULL
    dtf_exec_totals retired; // of those before it
    dtf_recorder *first;

    // The loop's thread, when it was last looked at.
    int core_wait_fd;
    double sampled;
    int64_t ran, queued;

    pthread_mutex_t lock; // for what follows, which other threads read
    json_t *subjects;     // what events are about: the lanes and nodes of each executor that was recorded
} dtf_recorders;

// All of these are for other threads than the loop's.
void dtf_recorders_init(dtf_recorders *all, dtf_loop *loop);
void dtf_recorders_destroy(dtf_recorders *all); // once its recorders and executors are gone
dtf_exec_totals dtf_recorders_totals(dtf_recorders *all);

// The steps from `first` to `last`, or as many of them as `capacity` events hold.
typedef struct {
    int64_t first, last;
    size_t capacity;
} dtf_recording;

DTF_MUST_USE dtf_status dtf_recorder_start(dtf_recorders *all, dtf_recording what, dtf_recorder **out);
void dtf_recorder_stop(dtf_recorder *recorder);
void dtf_recorder_free(dtf_recorder *recorder);

// Whether it has been stopped, has passed its last step, or is full.
bool dtf_recorder_is_done(const dtf_recorder *recorder);

typedef struct {
    size_t events, subjects;
} dtf_tape_position;

// The piece from `*position` on, as dtf-protocol(7) describes it, and moves the position. It never waits for the loop.
json_t *dtf_recorder_read(dtf_recorder *recorder, dtf_tape_position *position);
