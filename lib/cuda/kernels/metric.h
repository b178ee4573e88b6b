// AUC: a histogram of the scores for each class, and the area that those give.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/metric.h"

typedef struct {
    int64_t count, bins;
    const float *scores;
    dtf_gpu_array labels;
    int64_t *counts; // zeroed
    dtf_gpu_fault_sink faults;
} dtf_gpu_count_scores_args;

DTF_GPU_INLINE void dtf_gpu_count_scores(const dtf_gpu_count_scores_args *a, int64_t item) {
    const float score = a->scores[item];
    if (!(score >= -DTF_AUC_SLACK && score <= 1 + DTF_AUC_SLACK)) {
        dtf_gpu_report(&a->faults, DTF_GPU_BAD_SCORE, 0, 0, score);
        return;
    }
    const bool positive = a->labels.dtype == DTF_FLOAT32 ? dtf_gpu_real_at(&a->labels, item) != 0
                                                         : dtf_gpu_whole_at(&a->labels, item) != 0;
    const int64_t bin = dtf_gpu_min((int64_t)((score > 0 ? score : 0) * (double)a->bins), a->bins - 1);
    dtf_gpu_increment(&a->counts[(positive ? a->bins : 0) + bin]);
}

// One unit, in which a thread takes some adjacent bins.
typedef struct {
    int64_t count, bins;
    const int64_t *counts;
    float *area;
} dtf_gpu_area_args;

typedef struct {
    dtf_gpu_scan_memory negatives;
    double positives[DTF_GPU_THREADS], ordered_pairs[DTF_GPU_THREADS];
} dtf_gpu_area_memory;

DTF_GPU_INLINE int64_t dtf_gpu_first_bin(const dtf_gpu_area_args *a, int thread) {
    return a->bins * thread / DTF_GPU_THREADS;
}

DTF_GPU_INLINE void dtf_gpu_count_negatives(const dtf_gpu_area_args *a, dtf_gpu_area_memory *s, int thread) {
    int64_t negatives = 0;
    for (int64_t bin = dtf_gpu_first_bin(a, thread); bin < dtf_gpu_first_bin(a, thread + 1); bin++)
        negatives += a->counts[bin];
    s->negatives.sums[0][thread] = negatives;
}

DTF_GPU_INLINE void dtf_gpu_count_pairs(const dtf_gpu_area_args *a, dtf_gpu_area_memory *s, int thread) {
    double below = (double)dtf_gpu_sum_before(&s->negatives, thread), positives = 0, ordered_pairs = 0;
    for (int64_t bin = dtf_gpu_first_bin(a, thread); bin < dtf_gpu_first_bin(a, thread + 1); bin++) {
        const double negative = (double)a->counts[bin], positive = (double)a->counts[a->bins + bin];
        ordered_pairs += positive * (below + negative / 2);
        below += negative;
        positives += positive;
    }
    s->positives[thread] = positives;
    s->ordered_pairs[thread] = ordered_pairs;
}

DTF_GPU_INLINE void dtf_gpu_write_area(const dtf_gpu_area_args *a, const dtf_gpu_area_memory *s, int thread) {
    if (thread > 0)
        return;
    double positives = 0, ordered_pairs = 0;
    for (int i = 0; i < DTF_GPU_THREADS; i++) {
        positives += s->positives[i];
        ordered_pairs += s->ordered_pairs[i];
    }
    const double pairs = (double)dtf_gpu_sum_before(&s->negatives, DTF_GPU_THREADS) * positives;
    *a->area = pairs > 0 ? (float)(ordered_pairs / pairs) : NAN;
}

DTF_GPU_INLINE void dtf_gpu_area(const dtf_gpu_area_args *a, dtf_gpu_area_memory *s, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_count_negatives, a, s);
    dtf_gpu_scan(&s->negatives, block);
    DTF_GPU_STEP(block, dtf_gpu_count_pairs, a, s);
    DTF_GPU_STEP(block, dtf_gpu_write_area, a, s);
}
