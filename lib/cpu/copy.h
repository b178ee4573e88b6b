// Moving elements about, with a team's help.
#pragma once

#include "cpu/cpu.h"

// The two are the same memory, or do not overlap.
void dtf_cpu_copy(dtf_team team, void *to, const void *from, int64_t bytes);

void dtf_cpu_zero(dtf_team team, const dtf_tensor *tensor);

// Where a block of elements lies: its first byte, and the bytes from one index to the next along each axis.
typedef struct {
    char *data;
    int64_t strides[DTF_MAX_RANK];
} dtf_view;

// A tensor's elements from the index `corner` on, which is the origin if NULL.
dtf_view dtf_cpu_view(const dtf_tensor *tensor, const int64_t *corner);

// Copies a block with the dtype and shape of `block`. It is fastest where the strides of `to` fall from axis to axis.
void dtf_cpu_copy_block(dtf_team team, const dtf_spec *block, const dtf_view *to, const dtf_view *from);

// An element of an int32, int64 or uint8 tensor.
static inline int64_t dtf_cpu_integer_at(const dtf_tensor *tensor, int64_t index) {
    if (tensor->spec.dtype == DTF_INT64)
        return ((const int64_t *)tensor->data)[index];
    if (tensor->spec.dtype == DTF_INT32)
        return ((const int32_t *)tensor->data)[index];
    return ((const uint8_t *)tensor->data)[index];
}
