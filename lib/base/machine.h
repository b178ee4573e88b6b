// How much memory, and which cores, this process can have.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t total, available; // bytes; INT64_MAX where the system does not say
} dtf_memory_size;

// The least that the machine, the process's cgroups and its address-space limit allow.
dtf_memory_size dtf_machine_memory(void);

typedef struct {
    int bound;         // those that it may run on
    uint64_t identity; // equal for a host's processes that are bound to the same ones
    int quota;         // the least that its cgroups allow, rounded up; INT_MAX if they set none
} dtf_cores;

dtf_cores dtf_machine_cores(void);
