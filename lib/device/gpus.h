// The GPUs that this process can see, through a plug-in that is loaded only where there is a driver.
#pragma once

#include "device/backend.h"

typedef struct {
    const dtf_backend *backend; // NULL if there are none
    int count;
    const char *why_none;
    bool unexpected; // there are none, although the host has a driver or DTF_GPU_PLUGIN is set
} dtf_gpus;

// Looks once in a process. With a driver that can take seconds; without one it loads nothing.
const dtf_gpus *dtf_find_gpus(const dtf_backend *cpu);
