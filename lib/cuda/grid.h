// The limits of a launch of one of dtf's own kernels. It has one dimension, and no dynamic shared memory.
#pragma once

enum { DTF_GPU_THREADS = 256, DTF_GPU_MAX_BLOCKS = 65535, DTF_GPU_MAX_ARGUMENT_BYTES = 1024 };
