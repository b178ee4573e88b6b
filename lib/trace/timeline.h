// What the files of this module share.
#pragma once

#include "base/memory.h"
#include "trace/event.h"
#include "trace/trace.h"

// A lane or a node. Its strings belong to its tape.
typedef struct {
    const char *name, *op, *what, *routine, *pacing;
    int64_t generation, edge; // a lane's edge is -1 less its number
    int task, lane;
    int lane_nodes; // how many its lane has on this task
    bool waits;     // its kernel waits for other tasks
} dtf_subject;

typedef DTF_VEC(dtf_event) dtf_events;

// One process's recording.
typedef struct {
    char *id, *task, *clock;
    json_t *described;
    DTF_VEC(dtf_subject) subjects;
    dtf_events events;
    double lag;         // the least by which the master's clock was ahead when a piece came
    double from, until; // when it was recording
    bool full;
    int64_t last_generation; // of its events, once they are split into stints
} dtf_tape;

typedef struct dtf_stint dtf_stint;

typedef struct {
    dtf_stint *from, *to; // `from` is NULL if the sender's record of it is missing, as is then `sent`
    const dtf_event *sent, *arrival;
} dtf_transfer_record;

typedef struct {
    double began, ended;
} dtf_trace_span;

typedef DTF_VEC(dtf_trace_span) dtf_trace_spans;

// A task's part in one generation of the run. Its lists are in the order of their starts.
struct dtf_stint {
    const dtf_tape *tape;
    int64_t generation;
    int task;
    double offset;      // what was added to its times
    double clock_error; // the most by which that can be wrong; infinite if no transfer bounds it
    dtf_events events[DTF_EVENT_KINDS];
    DTF_VEC(dtf_transfer_record) incoming;
    dtf_trace_spans working; // on the loop or off it; they do not overlap
    dtf_trace_spans on_gpu;  // nor do these
};

typedef DTF_VEC(dtf_stint) dtf_stints;

struct dtf_trace {
    DTF_VEC(dtf_tape *) tapes;
    json_t *names;     // of the tasks, by number
    dtf_stints stints; // by generation, then by task
    bool joined;
};

// Some of the stints: those of one generation.
typedef struct {
    dtf_stint *items;
    size_t count;
} dtf_generation;

// tapes.c
const char *dtf_trace_task_name(const dtf_trace *trace, int task);

static inline const dtf_subject *dtf_subject_of(const dtf_stint *stint, const dtf_event *event) {
    return &stint->tape->subjects.items[event->subject - 1];
}

// timeline.c
void dtf_trace_join(dtf_trace *trace);
dtf_generation dtf_trace_generation_at(const dtf_trace *trace, size_t first_stint);
void dtf_spans_merge(dtf_trace_spans *spans);
bool dtf_spans_cover(const dtf_trace_spans *spans, double time);
size_t dtf_first_arrival_after(const dtf_stint *stint, double time); // a place in `incoming`, or its count
// The write that a queued frame had to wait for. Failing one, the moment at which it was queued.
dtf_trace_span dtf_first_write(const dtf_stint *stint, const dtf_event *sent);

const char *dtf_transfer_name(const dtf_transfer_record *transfer);

// How many of the first items have begun by `time`. `began` is a double in the first item.
size_t dtf_count_begun(const double *began, size_t count, size_t item_bytes, double time);

static inline size_t dtf_events_begun(const dtf_events *events, double time) {
    return events->count ? dtf_count_begun(&events->items->began, events->count, sizeof(dtf_event), time) : 0;
}

// clocks.c: sets the stints' offsets, which lead to the master's clock, and their errors.
void dtf_align_clocks(dtf_generation generation);

// blame.c
typedef enum {
    DTF_SPENT_COMPUTE,
    DTF_SPENT_INPUT,
    DTF_SPENT_COPYING,
    DTF_SPENT_RUNTIME,
    DTF_SPENT_NO_CORE,
    DTF_SPENT_PAUSED,
    DTF_SPENT_NETWORK, // this and the next are not the task's own doing
    DTF_SPENT_WAITING,
    DTF_SPENT_KINDS,
} dtf_spent;

// `from` is the sender for DTF_SPENT_NETWORK, if there is one.
typedef void dtf_blame(void *context, const dtf_stint *stint, dtf_spent on, const dtf_stint *from, double weight);

// Shares out a weight of 1 among what the task is doing at that time.
void dtf_explain_task(const dtf_stint *stint, double time, dtf_blame *blame, void *context);

// The same, but a wait is followed to the task or link that keeps it waiting. `lane` is -1 for any.
void dtf_explain_step(const dtf_stint *stint, int lane, double time, dtf_blame *blame, void *context);
