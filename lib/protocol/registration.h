// What the master registers on a task, as dtf-protocol(7) describes it: its stored tensors, and the run's routines.
#pragma once

#include "protocol/routine.h"
#include "protocol/stored.h"

json_t *dtf_stored_to_json(const dtf_stored_list *list);

// The tensors borrow from the JSON and the arena.
DTF_MUST_USE dtf_status dtf_stored_from_json(const json_t *json, int device_count, dtf_arena *arena,
                                             dtf_stored_list *list);

json_t *dtf_routine_to_json(const dtf_routine *routine);

// Its nodes go through the graph's own checks, so kernels can trust their shapes. It borrows only from the arena, and
// must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_routine_from_json(json_t *json, int task_count, dtf_arena *arena, dtf_routine *routine);
