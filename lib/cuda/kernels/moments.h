// Moments, from the sums that BatchNorm takes.
#pragma once

#include "cuda/kernels/batch_norm.h"
#include "ops/moments.h"

// An item is a channel.
typedef struct {
    int64_t count, rows, parts;
    const double *sums;
    float *out;
} dtf_gpu_moments_args;

DTF_GPU_INLINE void dtf_gpu_moments(const dtf_gpu_moments_args *a, int64_t c) {
    const double sum = dtf_gpu_add_parts(a->sums, a->parts, a->count, c), mean = a->rows ? sum / (double)a->rows : 0;
    const double spread = dtf_gpu_add_parts(a->sums + 1, a->parts, a->count, c) - sum * mean;
    a->out[DTF_MOMENT_COUNT * a->count + c] = (float)a->rows;
    a->out[DTF_MOMENT_MEAN * a->count + c] = (float)mean;
    a->out[DTF_MOMENT_SPREAD * a->count + c] = spread < 0 ? 0 : (float)spread;
}
