// What a kernel finds wrong with its data, such as an id out of range. It records that on the device and goes on
// without touching memory that is not its own; the launcher reads the record when it next waits for the queue.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef enum {
    DTF_GPU_NO_FAULT,
    DTF_GPU_BAD_ID,
    DTF_GPU_BAD_CLASS,
    DTF_GPU_BAD_POWER,
    DTF_GPU_BAD_LABEL, // its value is a float32's bits
    DTF_GPU_BAD_INDEX,
    DTF_GPU_BAD_LENGTH,
} dtf_gpu_fault_kind;

// One for each device. The first fault stays until the launcher zeroes the record again.
typedef struct {
    int32_t kind, unused; // the kernels' structs have no padding
    int64_t node;
    int64_t value, limit;
} dtf_gpu_fault;

typedef struct {
    dtf_gpu_fault *record; // on the device
    int64_t node;          // any number by which the launcher can find the node's name
} dtf_gpu_fault_sink;

// From a host copy of the record: the CPU kernel's error, without the node's name, or DTF_OK.
DTF_MUST_USE dtf_status dtf_gpu_fault_status(const dtf_gpu_fault *fault);
