// One pass of a reduction, over a tensor seen as [outer, length, inner]. It folds each chunk of the middle axis into a
// total, in an order that depends on the shape alone.
//
// A block's threads are [groups, depth, width]. Adjacent threads take adjacent columns, `depth` of them share a chunk's
// rows, and each group has a chunk of its own.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/apply.h"

typedef enum {
    DTF_GPU_SUM,
    DTF_GPU_SUM_OF_SQUARES,
    DTF_GPU_WIDE_SUM_OF_SQUARES, // each result is a dtf_wide
    DTF_GPU_MAX,
    DTF_GPU_ARGMAX,
    DTF_GPU_PRODUCT,
} dtf_gpu_folding;

// ArgMax ranks floats as whole numbers, and alone uses the index.
typedef struct {
    union {
        double real;
        int64_t whole;
    };
    int64_t index;
} dtf_gpu_total;

typedef struct {
    dtf_gpu_total of[DTF_GPU_THREADS];
} dtf_gpu_totals;

typedef struct {
    int64_t count;
    int64_t outer, length, inner;
    int64_t chunk, chunks, strips;
    int32_t width, depth;
    int32_t folding, real; // whether the totals are
    dtf_gpu_total start;

    dtf_gpu_array in;               // for the first pass
    const dtf_gpu_total *in_totals; // for the others
    dtf_gpu_total *out_totals;      // for all but the last
    dtf_gpu_array out;              // for the last
    int64_t divisor;
} dtf_gpu_fold_args;

// NaN ranks highest, and the two zeros the same.
DTF_GPU_INLINE int64_t dtf_gpu_rank_of(float x) {
    const int64_t size = dtf_gpu_bits_of(fabsf(x));
    return isnan(x) ? INT64_MAX : x < 0 ? -size : size;
}

DTF_GPU_INLINE dtf_gpu_total dtf_gpu_combine(const dtf_gpu_fold_args *a, dtf_gpu_total total, dtf_gpu_total next) {
    bool wins;
    if (a->folding == DTF_GPU_ARGMAX) {
        wins = next.whole > total.whole || (next.whole == total.whole && next.index < total.index);
    } else if (a->folding == DTF_GPU_MAX) {
        wins = a->real ? next.real > total.real || isnan(next.real) : next.whole > total.whole;
    } else if (a->folding == DTF_GPU_PRODUCT) {
        if (a->real)
            total.real *= next.real;
        else
            total.whole = (int64_t)((uint64_t)total.whole * (uint64_t)next.whole);
        return total;
    } else {
        if (a->real)
            total.real += next.real;
        else
            total.whole = (int64_t)((uint64_t)total.whole + (uint64_t)next.whole);
        return total;
    }
    return wins ? next : total;
}

// A thread's share: the rows from `row` to `end`, `depth` apart, of the column that starts at the element `top`.
typedef struct {
    int64_t top, row, end;
    int64_t result; // -1 beyond the tensor
} dtf_gpu_share;

DTF_GPU_INLINE dtf_gpu_share dtf_gpu_share_of(const dtf_gpu_fold_args *a, int64_t unit, int thread) {
    const int group_size = a->width * a->depth;
    const int64_t column = unit % a->strips * a->width + thread % a->width;
    const int64_t chunk = unit / a->strips * (DTF_GPU_THREADS / group_size) + thread / group_size;
    dtf_gpu_share share = {0, 0, 0, -1};
    if (column >= a->inner || chunk >= a->outer * a->chunks)
        return share;
    const int64_t first = chunk % a->chunks * a->chunk;
    share.top = chunk / a->chunks * a->length * a->inner + column;
    share.row = first + thread % group_size / a->width;
    share.end = dtf_gpu_min(first + a->chunk, a->length);
    share.result = chunk * a->inner + column;
    return share;
}

// The common case has loops of its own, in float, which is accurate enough for a thread's few terms.
DTF_GPU_INLINE float dtf_gpu_fold_reals(const dtf_gpu_fold_args *a, const dtf_gpu_share *share) {
    const float *column = (const float *)a->in.data;
    const bool squares = a->folding != DTF_GPU_SUM;
    float total = (float)a->start.real;
    if (a->folding == DTF_GPU_MAX) {
        DTF_GPU_UNROLL
        for (int64_t row = share->row; row < share->end; row += a->depth) {
            const float x = column[share->top + row * a->inner];
            total = x > total || isnan(x) ? x : total;
        }
        return total;
    }
    if (a->folding == DTF_GPU_PRODUCT) {
        for (int64_t row = share->row; row < share->end; row += a->depth)
            total *= column[share->top + row * a->inner];
        return total;
    }
    DTF_GPU_UNROLL
    for (int64_t row = share->row; row < share->end; row += a->depth) {
        const float x = column[share->top + row * a->inner];
        total += squares ? x * x : x;
    }
    return total;
}

// Doubles are slow on most GPUs, so they serve only where floats overflowed, or may have lost terms that matter.
DTF_GPU_INLINE double dtf_gpu_fold_wide_squares(const dtf_gpu_fold_args *a, const dtf_gpu_share *share) {
    const float narrow = dtf_gpu_fold_reals(a, share);
    if (narrow >= FLT_MIN / FLT_EPSILON && narrow <= FLT_MAX)
        return narrow;
    double total = 0;
    for (int64_t row = share->row; row < share->end; row += a->depth) {
        const float x = dtf_gpu_real_at(&a->in, share->top + row * a->inner);
        if (x != 0)
            total += (double)x * x;
    }
    return total;
}

DTF_GPU_INLINE dtf_gpu_total dtf_gpu_term_at(const dtf_gpu_fold_args *a, int64_t top, int64_t row) {
    const int64_t at = top + row * a->inner;
    if (a->in_totals)
        return a->in_totals[at];
    dtf_gpu_total term;
    term.whole =
        a->in.dtype == DTF_FLOAT32 ? dtf_gpu_rank_of(dtf_gpu_real_at(&a->in, at)) : dtf_gpu_whole_at(&a->in, at);
    term.index = row;
    return term;
}

DTF_GPU_INLINE void dtf_gpu_fold_share(const dtf_gpu_fold_args *a, dtf_gpu_totals *totals, int64_t unit, int thread) {
    const dtf_gpu_share share = dtf_gpu_share_of(a, unit, thread);
    dtf_gpu_total total = a->start;
    if (a->real && !a->in_totals)
        total.real = a->folding == DTF_GPU_WIDE_SUM_OF_SQUARES ? dtf_gpu_fold_wide_squares(a, &share)
                                                               : dtf_gpu_fold_reals(a, &share);
    else
        for (int64_t row = share.row; row < share.end; row += a->depth)
            total = dtf_gpu_combine(a, total, dtf_gpu_term_at(a, share.top, row));
    totals->of[thread] = total;
}

DTF_GPU_INLINE void dtf_gpu_fold_halves(const dtf_gpu_fold_args *a, dtf_gpu_totals *totals, int distance, int thread) {
    if ((thread & (a->width * a->depth - 1)) < distance)
        totals->of[thread] = dtf_gpu_combine(a, totals->of[thread], totals->of[thread + distance]);
}

DTF_GPU_INLINE void dtf_gpu_write_total(const dtf_gpu_fold_args *a, const dtf_gpu_totals *totals, int64_t unit,
                                        int thread) {
    if ((thread & (a->width * a->depth - 1)) >= a->width)
        return;
    const int64_t result = dtf_gpu_share_of(a, unit, thread).result;
    const dtf_gpu_total total = totals->of[thread];
    if (result < 0)
        return;
    if (a->out_totals)
        a->out_totals[result] = total;
    else if (a->folding == DTF_GPU_WIDE_SUM_OF_SQUARES)
        ((dtf_wide *)a->out.data)[result] = dtf_wide_of(total.real);
    else if (a->real)
        ((float *)a->out.data)[result] = (float)total.real / (float)a->divisor;
    else if (a->folding == DTF_GPU_ARGMAX)
        dtf_gpu_set_whole(&a->out, result, (uint64_t)total.index);
    else // the mean of no integers is 0
        dtf_gpu_set_whole(&a->out, result, (uint64_t)(a->divisor > 1 ? total.whole / a->divisor : total.whole));
}

DTF_GPU_INLINE void dtf_gpu_fold(const dtf_gpu_fold_args *a, dtf_gpu_totals *totals, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_fold_share, a, totals, block.unit);
    for (int distance = a->width * a->depth / 2; distance >= a->width; distance /= 2)
        DTF_GPU_STEP(block, dtf_gpu_fold_halves, a, totals, distance);
    DTF_GPU_STEP(block, dtf_gpu_write_total, a, totals, block.unit);
}
