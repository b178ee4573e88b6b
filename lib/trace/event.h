// What a task records. On the wire an event is a line of seven integers: its members in order, with the start in
// nanoseconds and then the duration in place of the two times.
#pragma once

#include <stdint.h>

typedef enum {
    DTF_EVENT_ITERATION,  // of a lane
    DTF_EVENT_BUSY,       // the event loop ran nodes
    DTF_EVENT_FLUSH,      // it wrote to its links
    DTF_EVENT_ACTION,     // it ran this node
    DTF_EVENT_KERNEL,     // this node ran off the loop
    DTF_EVENT_SENT,       // a tensor or a lane's ticket, from being queued to being written
    DTF_EVENT_ARRIVAL,    // the same, from its header to its last byte
    DTF_EVENT_SCHEDULING, // meanwhile the loop's thread ran for `step` nanoseconds, and waited `bytes` for a core
    DTF_EVENT_PAUSE,      // the whole process was stopped
    DTF_EVENT_GPU,        // from asking a GPU to say when its queue is done, until it did
    DTF_EVENT_STARVED,    // a Send had written all that was made of its tensor, and waited for more
    DTF_EVENT_KINDS,
} dtf_event_kind;

typedef struct {
    dtf_event_kind kind;
    int subject; // a lane or a node, from 1; or 0
    int task;    // the other end of a transfer, or -1
    int64_t step, bytes;
    double began, ended;
} dtf_event;
