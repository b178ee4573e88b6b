// Replaces each chain of elementwise ops on a CPU by one Fused node, which gives the same bits in one pass over memory.
#pragma once

#include "protocol/routine.h"

// For an expanded routine. A task's CPUs are its first devices.
DTF_MUST_USE dtf_status dtf_fuse_chains(dtf_routine *routine, int cpu_count);
