// Pooling the rows of bags, and the gradient of their weights. That of their table is a sum by id (embedding.h).
#pragma once

#include "cuda/kernels/body.h"

typedef struct {
    int64_t count, length, width, rows;
    dtf_gpu_parts table;
    dtf_gpu_array ids;
    const float *mask;
    const float *factors; // the weights, or dy
    float *out;
    dtf_gpu_fault_sink faults;
} dtf_gpu_sum_bags_args, dtf_gpu_dot_bags_args;

// NULL for padding, and for an id out of range.
DTF_GPU_INLINE const float *dtf_gpu_bag_row(const dtf_gpu_sum_bags_args *a, int64_t index) {
    if (a->mask[index] == 0)
        return NULL;
    const int64_t id = dtf_gpu_whole_at(&a->ids, index);
    if (!dtf_gpu_check(&a->faults, DTF_GPU_BAD_ID, id, a->rows) || a->width == 0)
        return NULL;
    return (const float *)dtf_gpu_row_at(&a->table, id, a->width * (int64_t)sizeof(float));
}

// An item is an element of the result.
DTF_GPU_INLINE void dtf_gpu_sum_bags(const dtf_gpu_sum_bags_args *a, int64_t item) {
    const int64_t first = item / a->width * a->length, column = item % a->width;
    float sum = 0;
    for (int64_t i = first; i < first + a->length; i++) {
        const float *row = dtf_gpu_bag_row(a, i);
        if (row)
            sum += a->factors[i] * row[column];
    }
    a->out[item] = sum;
}

// An item is an id.
DTF_GPU_INLINE void dtf_gpu_dot_bags(const dtf_gpu_dot_bags_args *a, int64_t item) {
    const float *row = dtf_gpu_bag_row(a, item);
    const int64_t first = item / a->length * a->width;
    float sum = 0;
    for (int64_t column = 0; row && column < a->width; column++)
        sum += a->factors[first + column] * row[column];
    a->out[item] = sum;
}
