// Has a GPU checked in a process of its own, so that a crash, a hang or a broken context harms no task and no other
// GPU, and so that the task itself opens no GPU before a run needs it.
#pragma once

#include "device/gpu_record.h"

// With a GPU's number in this variable, `dtf-inspect devices --json` checks it, and prints the finding with that number
// as its key.
#define DTF_CHECK_GPU_VARIABLE "DTF_CHECK_GPU"

// `program` is dtf-inspect's path. The process is killed at the deadline.
dtf_gpu_finding dtf_gpu_run_checker(const char *program, int index, double deadline);
