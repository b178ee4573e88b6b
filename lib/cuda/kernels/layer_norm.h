// LayerNorm, and the part of its gradient that goes row by row.
#pragma once

#include "cuda/kernels/rows.h"

// The uses of dtf_gpu_row_sums.
enum { DTF_GPU_X_SUM, DTF_GPU_SPREAD, DTF_GPU_LEVEL, DTF_GPU_SLOPE };

typedef struct {
    int64_t count;
    dtf_gpu_rows rows;
    double epsilon;
    const float *x, *scale;
    float *out;
    const float *offset; // for the op itself
    const float *dy;     // for the gradient, with
    float *scale_terms;  // what each element adds to the scale's gradient
} dtf_gpu_layer_norm_args, dtf_gpu_layer_norm_grad_args;

DTF_GPU_INLINE float dtf_gpu_row_mean(const dtf_gpu_layer_norm_args *a, const dtf_gpu_row_sums *sums, int which,
                                      const dtf_gpu_lane *lane) {
    return sums->of[which][lane->first_lane] / (float)a->rows.length;
}

// What makes a row's variance 1.
DTF_GPU_INLINE float dtf_gpu_row_factor(const dtf_gpu_layer_norm_args *a, const dtf_gpu_row_sums *sums,
                                        const dtf_gpu_lane *lane) {
    return 1 / sqrtf(dtf_gpu_row_mean(a, sums, DTF_GPU_SPREAD, lane) + (float)a->epsilon);
}

DTF_GPU_INLINE void dtf_gpu_sum_row(const dtf_gpu_layer_norm_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                    int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    float sum = 0;
    DTF_GPU_EACH_COLUMN (i, lane)
        sum += a->x[lane.start + i];
    sums->of[DTF_GPU_X_SUM][thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_sum_spread(const dtf_gpu_layer_norm_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                       int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float mean = dtf_gpu_row_mean(a, sums, DTF_GPU_X_SUM, &lane);
    float sum = 0;
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float centred = a->x[lane.start + i] - mean;
        sum += centred * centred;
    }
    sums->of[DTF_GPU_SPREAD][thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_measure_rows(const dtf_gpu_layer_norm_args *a, dtf_gpu_row_sums *sums,
                                         dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_sum_row, a, sums, block.unit);
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_X_SUM], block);
    DTF_GPU_STEP(block, dtf_gpu_sum_spread, a, sums, block.unit);
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_SPREAD], block);
}

DTF_GPU_INLINE void dtf_gpu_write_normal(const dtf_gpu_layer_norm_args *a, const dtf_gpu_row_sums *sums, int64_t unit,
                                         int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float mean = dtf_gpu_row_mean(a, sums, DTF_GPU_X_SUM, &lane), factor = dtf_gpu_row_factor(a, sums, &lane);
    DTF_GPU_EACH_COLUMN (i, lane)
        a->out[lane.start + i] = (a->x[lane.start + i] - mean) * factor * a->scale[i] + a->offset[i];
}

DTF_GPU_INLINE void dtf_gpu_layer_norm(const dtf_gpu_layer_norm_args *a, dtf_gpu_row_sums *sums, dtf_gpu_block block) {
    dtf_gpu_measure_rows(a, sums, block);
    DTF_GPU_STEP(block, dtf_gpu_write_normal, a, sums, block.unit);
}

DTF_GPU_INLINE void dtf_gpu_sum_trend(const dtf_gpu_layer_norm_grad_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                      int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float mean = dtf_gpu_row_mean(a, sums, DTF_GPU_X_SUM, &lane), factor = dtf_gpu_row_factor(a, sums, &lane);
    float level = 0, slope = 0;
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float scaled = a->dy[lane.start + i] * a->scale[i];
        level += scaled;
        slope += scaled * ((a->x[lane.start + i] - mean) * factor);
    }
    sums->of[DTF_GPU_LEVEL][thread] = level;
    sums->of[DTF_GPU_SLOPE][thread] = slope;
}

DTF_GPU_INLINE void dtf_gpu_remove_trend(const dtf_gpu_layer_norm_grad_args *a, const dtf_gpu_row_sums *sums,
                                         int64_t unit, int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float mean = dtf_gpu_row_mean(a, sums, DTF_GPU_X_SUM, &lane), factor = dtf_gpu_row_factor(a, sums, &lane);
    const float level = dtf_gpu_row_mean(a, sums, DTF_GPU_LEVEL, &lane);
    const float slope = dtf_gpu_row_mean(a, sums, DTF_GPU_SLOPE, &lane);
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float dy = a->dy[lane.start + i], normal = (a->x[lane.start + i] - mean) * factor;
        a->scale_terms[lane.start + i] = dy * normal;
        a->out[lane.start + i] = factor * (dy * a->scale[i] - level - normal * slope);
    }
}

DTF_GPU_INLINE void dtf_gpu_layer_norm_grad(const dtf_gpu_layer_norm_grad_args *a, dtf_gpu_row_sums *sums,
                                            dtf_gpu_block block) {
    dtf_gpu_measure_rows(a, sums, block);
    DTF_GPU_STEP(block, dtf_gpu_sum_trend, a, sums, block.unit);
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_LEVEL], block);
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_SLOPE], block);
    DTF_GPU_STEP(block, dtf_gpu_remove_trend, a, sums, block.unit);
}
