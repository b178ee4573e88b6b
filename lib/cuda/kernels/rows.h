// What kernels share that need sums along the last axis. Some adjacent threads, a row's lanes, take its elements in
// turn. A lane reads an element before it writes it, and no other lane does either, so the output may be an input.
#pragma once

#include "cuda/kernels/body.h"

typedef struct {
    int64_t count, length;
    int64_t lanes; // a power of two
} dtf_gpu_rows;

// A number for each thread, in each of several sums. A row's total ends up at its first lane.
typedef struct {
    float of[4][DTF_GPU_THREADS];
} dtf_gpu_row_sums;

typedef struct {
    int64_t row, start;  // and the row's first element
    int64_t column, end; // the lane's first column; `end` is 0 beyond the last row
    int first_lane;      // a thread
    int step;
} dtf_gpu_lane;

#define DTF_GPU_EACH_COLUMN(i, lane) for (int64_t i = (lane).column; i < (lane).end; i += (lane).step)

DTF_GPU_INLINE dtf_gpu_lane dtf_gpu_lane_of(const dtf_gpu_rows *rows, int64_t unit, int thread) {
    const int lanes = (int)rows->lanes, column = thread & (lanes - 1);
    const int64_t row = unit * (DTF_GPU_THREADS / lanes) + thread / lanes;
    const dtf_gpu_lane lane = {row,  row * rows->length, column, row < rows->count ? rows->length : 0, thread - column,
                               lanes};
    return lane;
}

// Whether the lane is the one that writes a row's own results.
DTF_GPU_INLINE bool dtf_gpu_leads(const dtf_gpu_lane *lane) {
    return lane->column == 0 && lane->end > 0;
}

DTF_GPU_INLINE void dtf_gpu_add_halves(float *sums, int lanes, int distance, int thread) {
    if ((thread & (lanes - 1)) < distance)
        sums[thread] += sums[thread + distance];
}

DTF_GPU_INLINE void dtf_gpu_compare_halves(float *highest, int lanes, int distance, int thread) {
    if ((thread & (lanes - 1)) < distance && highest[thread + distance] > highest[thread])
        highest[thread] = highest[thread + distance];
}

DTF_GPU_INLINE void dtf_gpu_add_lanes(const dtf_gpu_rows *rows, float *sums, dtf_gpu_block block) {
    for (int distance = (int)rows->lanes / 2; distance > 0; distance /= 2)
        DTF_GPU_STEP(block, dtf_gpu_add_halves, sums, (int)rows->lanes, distance);
}

DTF_GPU_INLINE void dtf_gpu_compare_lanes(const dtf_gpu_rows *rows, float *highest, dtf_gpu_block block) {
    for (int distance = (int)rows->lanes / 2; distance > 0; distance /= 2)
        DTF_GPU_STEP(block, dtf_gpu_compare_halves, highest, (int)rows->lanes, distance);
}
