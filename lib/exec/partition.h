// One task's part of a program, as its executor runs it.
#pragma once

#include "protocol/routine.h"

typedef struct {
    int self;
    DTF_VEC(const char *) task_names;
    int64_t generation;
    DTF_VEC(dtf_routine) routines; // expanded
    dtf_arena arena;               // for the strings of both
} dtf_partition;

static inline void dtf_partition_free(dtf_partition *partition) {
    DTF_EACH (routine, &partition->routines)
        dtf_routine_free(routine);
    free(partition->routines.items);
    free((void *)partition->task_names.items);
    dtf_arena_free(&partition->arena);
    *partition = (dtf_partition){0};
}
