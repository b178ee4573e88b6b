// Sums across processes, by NCCL.
//
// Communicators are of the kind that never blocks, so that each wait for a peer is a loop here, with a deadline and a
// flag that ends it. A sum whose peer is gone stays on the GPU until its communicator is aborted.
#pragma once

#include "cuda/device.h"

extern const dtf_group_calls dtf_cuda_group_calls;

// Aborts those of the device's groups in which NCCL has found an error, so that the queue drains.
void dtf_cuda_watch_groups(const dtf_cuda_device *device);

// An error that has been found so, and not yet been returned.
DTF_MUST_USE dtf_status dtf_cuda_group_failure(const dtf_cuda_device *device);

void dtf_cuda_abort_groups(const dtf_cuda_device *device);
