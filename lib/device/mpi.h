// The MPI plug-in, loaded at run time so that one build runs with or without MPI. A process joins at most one job.
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "base/status.h"

// Every rank of the job calls it, before any run.
DTF_MUST_USE dtf_status dtf_mpi_join(void);

// Does nothing unless the process has joined.
void dtf_mpi_leave(void);

// An error that says how to start, unless the process has joined.
DTF_MUST_USE dtf_status dtf_mpi_require(void);

// Blocks until all of `ranks` have called it, or `give_up` is set.
DTF_MUST_USE dtf_status dtf_mpi_sum(const int *ranks, int rank_count, const float *from, float *to, size_t count,
                                    const atomic_bool *give_up);
