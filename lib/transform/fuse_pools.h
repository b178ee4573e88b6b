// A first layer's convolution has a network's largest result. Where only a MaxPool reads it on a CPU, the two become
// one node, and so do their gradients. The bits are the same, but the result never leaves the cache.
#pragma once

#include "protocol/routine.h"

// For an expanded routine. A task's CPUs are its first devices.
DTF_MUST_USE dtf_status dtf_fuse_pools(dtf_routine *routine, int cpu_count);
