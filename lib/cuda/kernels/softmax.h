// Softmax, its logarithm, the cross-entropies over classes, and their gradients.
#pragma once

#include <float.h>

#include "cuda/kernels/rows.h"

typedef enum {
    DTF_GPU_SHARES,
    DTF_GPU_MASKED_SHARES,
    DTF_GPU_LOG_SHARES,
    DTF_GPU_SPARSE_ENTROPY,
    DTF_GPU_DENSE_ENTROPY
} dtf_gpu_softmax_form;

// The uses of dtf_gpu_row_sums.
enum { DTF_GPU_HIGHEST, DTF_GPU_EXP_SUM, DTF_GPU_LOSS, DTF_GPU_LABEL_SUM };

typedef struct {
    int64_t count, form, normalized;
    dtf_gpu_rows rows;
    const float *logits;
    float *out; // for a cross-entropy, the loss's slopes
    dtf_gpu_array labels;
    float *losses;
    dtf_gpu_fault_sink faults;
} dtf_gpu_softmax_args;

DTF_GPU_INLINE void dtf_gpu_find_highest(const dtf_gpu_softmax_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                         int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    // With a finite maximum, a row that is all -inf sums to 0.
    float highest = a->form == DTF_GPU_MASKED_SHARES ? -FLT_MAX : -INFINITY;
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float logit = a->logits[lane.start + i];
        highest = logit > highest ? logit : highest;
    }
    sums->of[DTF_GPU_HIGHEST][thread] = highest;
}

DTF_GPU_INLINE void dtf_gpu_sum_exps(const dtf_gpu_softmax_args *a, dtf_gpu_row_sums *sums, int64_t unit, int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float highest = sums->of[DTF_GPU_HIGHEST][lane.first_lane];
    float sum = 0;
    DTF_GPU_EACH_COLUMN (i, lane)
        sum += expf(a->logits[lane.start + i] - highest);
    sums->of[DTF_GPU_EXP_SUM][thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_sum_labels(const dtf_gpu_softmax_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                       int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    float sum = 0;
    DTF_GPU_EACH_COLUMN (i, lane)
        sum += dtf_gpu_real_at(&a->labels, lane.start + i);
    sums->of[DTF_GPU_LABEL_SUM][thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_write_shares(const dtf_gpu_softmax_args *a, dtf_gpu_row_sums *sums, int64_t unit,
                                         int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float highest = sums->of[DTF_GPU_HIGHEST][lane.first_lane], sum = sums->of[DTF_GPU_EXP_SUM][lane.first_lane];
    const float scale = sum == 0 ? 0 : 1 / sum, log_sum = logf(sum);
    const bool sparse = a->form == DTF_GPU_SPARSE_ENTROPY && lane.end > 0;
    const int64_t label = sparse ? dtf_gpu_whole_at(&a->labels, lane.row) : -1;
    if (sparse && dtf_gpu_leads(&lane) && !dtf_gpu_check(&a->faults, DTF_GPU_BAD_CLASS, label, lane.end))
        a->losses[lane.row] = 0;
    float loss = 0;
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float logit = a->logits[lane.start + i], shifted = logit - highest;
        float result = a->form == DTF_GPU_LOG_SHARES ? shifted - log_sum : expf(shifted) * scale;
        if (a->form == DTF_GPU_DENSE_ENTROPY) {
            const float wanted = dtf_gpu_real_at(&a->labels, lane.start + i);
            // A class without a label costs nothing, though `shifted` be -inf, or NaN in a row that is all -inf.
            const bool ruled_out = wanted == 0 && (logit == -INFINITY || shifted == -INFINITY);
            loss -= ruled_out ? 0 : wanted * (shifted - log_sum);
            const float weight = a->normalized ? 1 : sums->of[DTF_GPU_LABEL_SUM][lane.first_lane];
            result = ruled_out ? 0 : result * weight - wanted;
        } else if (i == label) {
            a->losses[lane.row] = log_sum - shifted;
            result -= 1;
        }
        a->out[lane.start + i] = result;
    }
    sums->of[DTF_GPU_LOSS][thread] = loss;
}

DTF_GPU_INLINE void dtf_gpu_write_loss(const dtf_gpu_softmax_args *a, const dtf_gpu_row_sums *sums, int64_t unit,
                                       int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    if (dtf_gpu_leads(&lane))
        a->losses[lane.row] = sums->of[DTF_GPU_LOSS][thread];
}

DTF_GPU_INLINE void dtf_gpu_softmax(const dtf_gpu_softmax_args *a, dtf_gpu_row_sums *sums, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_find_highest, a, sums, block.unit);
    dtf_gpu_compare_lanes(&a->rows, sums->of[DTF_GPU_HIGHEST], block);
    DTF_GPU_STEP(block, dtf_gpu_sum_exps, a, sums, block.unit);
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_EXP_SUM], block);
    if (a->form == DTF_GPU_DENSE_ENTROPY) {
        DTF_GPU_STEP(block, dtf_gpu_sum_labels, a, sums, block.unit);
        dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_LABEL_SUM], block);
    }
    DTF_GPU_STEP(block, dtf_gpu_write_shares, a, sums, block.unit);
    if (a->form != DTF_GPU_DENSE_ENTROPY)
        return;
    dtf_gpu_add_lanes(&a->rows, sums->of[DTF_GPU_LOSS], block);
    DTF_GPU_STEP(block, dtf_gpu_write_loss, a, sums, block.unit);
}

typedef struct {
    int64_t count, form;
    dtf_gpu_rows rows;
    const float *dy, *y;
    float *dx;
} dtf_gpu_softmax_grad_args;

DTF_GPU_INLINE void dtf_gpu_sum_slopes(const dtf_gpu_softmax_grad_args *a, float *sums, int64_t unit, int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    float sum = 0;
    DTF_GPU_EACH_COLUMN (i, lane)
        sum += a->dy[lane.start + i] * (a->form == DTF_GPU_LOG_SHARES ? 1 : a->y[lane.start + i]);
    sums[thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_write_slopes(const dtf_gpu_softmax_grad_args *a, const float *sums, int64_t unit,
                                         int thread) {
    const dtf_gpu_lane lane = dtf_gpu_lane_of(&a->rows, unit, thread);
    const float sum = sums[lane.first_lane];
    DTF_GPU_EACH_COLUMN (i, lane) {
        const float dy = a->dy[lane.start + i], y = a->y[lane.start + i];
        a->dx[lane.start + i] = a->form == DTF_GPU_LOG_SHARES ? dy - expf(y) * sum : (dy - sum) * y;
    }
}

DTF_GPU_INLINE void dtf_gpu_softmax_grad(const dtf_gpu_softmax_grad_args *a, dtf_gpu_row_sums *sums,
                                         dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_sum_slopes, a, sums->of[0], block.unit);
    dtf_gpu_add_lanes(&a->rows, sums->of[0], block);
    DTF_GPU_STEP(block, dtf_gpu_write_slopes, a, sums->of[0], block.unit);
}
