// The tensors that outlast a step, and the ways in which training changes them.
#pragma once

#include "lower/compiler.h"

// Lists the changes and the stored tensors, and chooses the leader.
DTF_MUST_USE dtf_status dtf_plan_storage(dtf_compiler *compiler);

// A feed or a result, in the host memory of a task.
dtf_stored_ref dtf_store_tensor(dtf_program *program, dtf_stored_role role, const char *name, const dtf_spec *spec,
                                int task);

dtf_spec dtf_part_spec(const dtf_placed_variable *variable, int part);

// The part's rows, or DTF_ROWS_BY_KEY.
int64_t dtf_part_id_limit(const dtf_placed_variable *variable, int part);
