// CUDA graphs for the lists of commands that come again.
//
// A list is issued plainly the first time, which also lets the libraries finish starting. The second time it is
// captured. From then on one launch replays it, after changing the few kernels and copies whose arguments are new.
#pragma once

#include "cuda/device.h"

// NULL under DTF_CUDA_GRAPHS=0, and under CUDA_LAUNCH_BLOCKING=1, whose purpose is to find the launch that fails.
struct dtf_cuda_graphs *dtf_cuda_graphs_new(void);
void dtf_cuda_graphs_free(dtf_cuda_device *device);

// False if the list must be issued plainly. The device is current.
bool dtf_cuda_replay(dtf_cuda_device *device, const dtf_cuda_list *list, dtf_status *status);
