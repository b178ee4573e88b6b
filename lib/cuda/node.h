// What the plug-in keeps for a node, as its dtf_call's `state`.
#pragma once

#include "cuda/device.h"

typedef struct {
    int device_index;
    dtf_cuda_block scratch, constant;
    bool has_constant;
    void *sent_back; // pinned
    void *plan;      // the op's own, freed with free()
} dtf_cuda_node;

// Made on the first call.
DTF_NEVER_NULL dtf_cuda_node *dtf_cuda_node_of(dtf_call *call);
