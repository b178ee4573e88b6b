// The GPUs that this process can see, through a plug-in that is loaded only where there is a driver.
#pragma once

#include "device/backend.h"

typedef struct {
    const dtf_backend *backend; // NULL if it sees none

    // By the process's numbers for them.
    int seen;
    const dtf_device_facts *facts;
    const dtf_status *reasons; // why each is passed over, or DTF_OK
    uint64_t identity;         // equal for processes that see the same ones in the same order

    int count;         // of those that can be used
    const int *usable; // their numbers
    int passed_over;   // 1 if a fault of the driver or the plug-in hides how many there are

    const char *why_none; // or why some are passed over; NULL if it has GPUs and can use all
    bool unexpected;      // there is such a reason, although the host has a driver or DTF_GPU_PLUGIN is set
} dtf_gpus;

// Looks once in a process. With a driver that can take seconds, above all the first time (device/gpu_vetting.h);
// without one it loads nothing.
const dtf_gpus *dtf_find_gpus(const dtf_backend *cpu);

// The back end alone, for checking one of its `count` GPUs.
DTF_MUST_USE dtf_status dtf_load_unchecked_gpus(const dtf_backend *cpu, const dtf_backend **backend, int *count);
