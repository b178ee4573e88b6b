// Moving the parts of Tables that a task stores.
#pragma once

#include "checkpoint/table_read.h"
#include "exec/store.h"
#include "protocol/access.h"

// Makes it a copy of the same part on another task.
DTF_MUST_USE dtf_status dtf_table_pull(dtf_access *access, const dtf_stored_tensor *tensor, dtf_go_ahead go_ahead);

// Makes `copy` hold the rows of `live`, with the slots that its own form has.
DTF_MUST_USE dtf_status dtf_table_copy_rows(dtf_keyed *copy, dtf_keyed *live, dtf_go_ahead go_ahead);

// The values of evenly spaced rows, about `most` in all the table's parts. To free().
DTF_NEVER_NULL float *dtf_table_sample(dtf_keyed *table, int64_t most, int64_t *count);
