// One task's part of a program, as its executor runs it.
#pragma once

#include "base/json.h"
#include "protocol/routine.h"

typedef struct {
    int self;
    json_t *tasks; // [{"name", "address"}]
    int64_t generation;
    DTF_VEC(dtf_routine) routines; // expanded
    dtf_arena arena;               // for their strings
} dtf_partition;

static inline void dtf_partition_free(dtf_partition *partition) {
    DTF_EACH (routine, &partition->routines)
        dtf_routine_free(routine);
    free(partition->routines.items);
    json_decref(partition->tasks);
    dtf_arena_free(&partition->arena);
    *partition = (dtf_partition){0};
}
