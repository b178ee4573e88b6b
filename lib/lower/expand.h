// From a routine as all tasks get it to one task's own: a copy of each node for each replica that has it here, with the
// collectives written out and a Send and a Recv wherever an edge leaves a device.
#pragma once

#include "protocol/routine.h"

typedef struct {
    int self, task_count;
    int cpu_count; // this task's first devices
} dtf_expansion_place;

// `own` borrows the strings that `shared` does, but not `shared` itself. It must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_expand(const dtf_routine *shared, dtf_expansion_place place, dtf_routine *own);
