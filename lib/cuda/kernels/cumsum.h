// Running sums of a tensor seen as [outer, length, inner]. A line is cut into chunks: one launch totals each chunk, and
// the next runs through it from the sum of the totals before it. Floats are added in double.
#pragma once

#include "cuda/kernels/body.h"

typedef union {
    double real;
    uint64_t whole;
} dtf_gpu_running_sum;

// An item is a chunk, of [outer, chunks, inner].
typedef struct {
    int64_t count;
    int64_t length, inner, chunk, chunks;
    int32_t exclusive, reverse;
    dtf_gpu_array x, y;
    dtf_gpu_running_sum *totals; // one an item; not needed for a single chunk
} dtf_gpu_total_chunks_args, dtf_gpu_run_chunks_args;

DTF_GPU_INLINE void dtf_gpu_run_chunk(const dtf_gpu_run_chunks_args *a, int64_t item, dtf_gpu_running_sum *sum,
                                      bool writes) {
    const int64_t first = item / a->inner % a->chunks * a->chunk, end = dtf_gpu_min(first + a->chunk, a->length);
    const int64_t top = item / a->inner / a->chunks * a->length * a->inner + item % a->inner;
    const bool real = a->x.dtype == DTF_FLOAT32;
    for (int64_t turn = first; turn < end; turn++) {
        const int64_t at = top + (a->reverse ? a->length - 1 - turn : turn) * a->inner;
        const dtf_gpu_running_sum before = *sum;
        if (real)
            sum->real += dtf_gpu_real_at(&a->x, at);
        else
            sum->whole += (uint64_t)dtf_gpu_whole_at(&a->x, at);
        const dtf_gpu_running_sum result = a->exclusive ? before : *sum;
        if (writes)
            dtf_gpu_set_whole(&a->y, at, real ? dtf_gpu_bits_of((float)result.real) : result.whole);
    }
}

DTF_GPU_INLINE void dtf_gpu_total_chunks(const dtf_gpu_total_chunks_args *a, int64_t item) {
    dtf_gpu_running_sum sum = {0};
    dtf_gpu_run_chunk(a, item, &sum, false);
    a->totals[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_run_chunks(const dtf_gpu_run_chunks_args *a, int64_t item) {
    dtf_gpu_running_sum sum = {0};
    for (int64_t earlier = item - item / a->inner % a->chunks * a->inner; earlier < item; earlier += a->inner) {
        if (a->x.dtype == DTF_FLOAT32)
            sum.real += a->totals[earlier].real;
        else
            sum.whole += a->totals[earlier].whole;
    }
    dtf_gpu_run_chunk(a, item, &sum, true);
}
