// Runs a launch of one of dtf's own GPU kernels on the host, one thread after another.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Of the blocks, and of a block's threads between two barriers. A race gives different results in different orders.
typedef enum { GPU_FORWARD, GPU_BACKWARD, GPU_SHUFFLED } gpu_order;

// Shared memory starts as NaNs in each block.
void gpu_grid_run(int kernel, int blocks, const void *arguments, gpu_order order);

// Runs only the last `count` items or units, for tensors that are too big to walk.
void gpu_grid_run_end(int kernel, const void *arguments, int64_t count);

size_t gpu_grid_argument_size(int kernel);
