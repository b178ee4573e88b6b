// How much memory this process can have.
#pragma once

#include <stdint.h>

typedef struct {
    int64_t total, available; // bytes; INT64_MAX where the system does not say
} dtf_memory_size;

// The least that the machine, the process's cgroup and its address-space limit allow.
dtf_memory_size dtf_machine_memory(void);
