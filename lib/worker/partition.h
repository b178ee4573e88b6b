// From a registration to this task's own routines.
#pragma once

#include "exec/partition.h"
#include "protocol/requests.h"

// Reads, expands and optimizes them. The partition must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_partition_read(const dtf_register_request *request, const char *task_name,
                                           dtf_partition *partition);
