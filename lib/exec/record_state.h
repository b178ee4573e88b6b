// What the recorder's two sides share: record.c appends on the event loop, and recorder.c serves other threads.
#pragma once

#include "exec/plan.h"
#include "trace/event.h"

struct dtf_recorder {
    dtf_recorders *all;
    dtf_recorder *next;
    dtf_recording what;
    double from, until; // the second is set before `done` is
    atomic_bool done;
    pthread_t sentinel;

    // The loop only appends, so readers need no lock.
    dtf_event *events;
    atomic_size_t count;
};

// On the loop. The first turns the executor's hooks on or off, as the recorders need.
void dtf_recorders_switch(dtf_recorders *all);
void dtf_recorder_finish(dtf_recorder *recorder);
void dtf_recorder_append(dtf_recorder *recorder, dtf_event event);
