// A back end for tests that runs dtf's own GPU kernels on the host: cuda/launch.h over gpu/grid.h.
//
// It refuses a launch that a GPU would, or whose arguments point at memory that is not the device's.
#pragma once

#include "device/backend.h"
#include "gpu/grid.h"

// One thread uses it at a time.
extern const dtf_backend host_gpu_backend;

typedef struct {
    gpu_order order;
    int most_blocks;   // if not 0, grids are cut to this many, so that blocks loop as they do over huge tensors
    int64_t only_last; // if not 0, a launch runs only so many of its last items or units
    bool idle;         // launches run nothing
    uint64_t digest;   // of each launch's kernel, grid and arguments
} host_gpu_controls;

extern host_gpu_controls host_gpu;
