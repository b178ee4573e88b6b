// Records what a run's executors do on this task, for traces and profiles. Times are dtf_now's.
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "base/memory.h"
#include "net/loop.h"

typedef struct dtf_executor dtf_executor;
typedef struct dtf_recorder dtf_recorder;

// A run's recorders, and its totals. They outlast a generation, and belong to the event loop. Empty when zeroed.
typedef struct {
    dtf_executor *executor; // the current one, or NULL
    dtf_recorder *first;
    json_t *subjects; // what events are about: the nodes and lanes of each executor that was recorded
    uint64_t iterations, bytes_received; // by the executors that are gone
} dtf_recorders;

// The steps from `first` to `last`, or as many of them as `capacity` events hold.
typedef struct {
    int64_t first, last;
    size_t capacity;
} dtf_recording;

// These are for other threads than the loop's.
dtf_recorder *dtf_recorder_start(dtf_loop *loop, dtf_recorders *all, dtf_recording what);
void dtf_recorder_free(dtf_recorder *recorder); // NULL is allowed

// The events since the last call, in the form that dtf-protocol(7) gives, or NULL if there are none.
json_t *dtf_recorder_take(dtf_recorder *recorder);

// Whether it has passed its last step, or is full.
bool dtf_recorder_is_done(const dtf_recorder *recorder);

typedef struct {
    uint64_t iterations, bytes_received;
} dtf_exec_totals;

dtf_exec_totals dtf_recorders_totals(dtf_loop *loop, dtf_recorders *all);
