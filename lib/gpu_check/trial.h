// One node's kernel on one device, from host memory to host memory.
#pragma once

#include "device/backend.h"
#include "ir/graph.h"

typedef struct {
    const dtf_backend *backend;
    void *device;
    const dtf_node *node;
    bool own_convolutions;

    // Each has the node's inputs, then its outputs.
    dtf_tensor *on_device;
    dtf_tensor *results; // the inputs too are read back, since an op may change them
    void *state;
} dtf_trial;

// Given the first four members. Host memory comes from the arena. Close the trial even if this fails.
DTF_MUST_USE dtf_status dtf_trial_open(dtf_trial *trial, dtf_arena *arena);

DTF_MUST_USE dtf_status dtf_trial_run(dtf_trial *trial, const dtf_tensor *inputs);

void dtf_trial_close(dtf_trial *trial);
