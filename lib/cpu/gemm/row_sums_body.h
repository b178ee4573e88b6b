// The loops of row_sums.h. As for tile_body.h, the file that includes this first defines its vectors.
#pragma once

#include "base/memory.h"
#include "cpu/gemm/row_sums.h"

TARGET uint64_t NONZERO_BITS(const float *values, int count) {
    uint64_t bits = 0;
    for (int at = 0; at < count; at += LANES)
        bits |= (uint64_t)nonzero_lanes(load_first(values + at, count - at)) << at;
    return bits;
}

// `vectors` is a constant, so that the sums are registers.
INLINE void add_piece(const dtf_row_sums list, const float *from, float *to, int vectors) {
    for (const dtf_row_sum *sum = list.sums; sum < list.sums + list.count; sum++) {
        vector sums[SLAB_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] = spread(0);
        for (const dtf_row_term *term = list.terms + sum->first, *end = list.terms + sum->end; term < end; term++) {
            const float *row = from + term->row;
            __asm__("" : "+r"(row)); // or every load is indexed, which is slower
            const vector factor = spread(term->factor);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[v] = multiply_add(factor, load(row + (ptrdiff_t)v * LANES), sums[v]);
        }
        float *row = to + sum->row;
        UNROLLED
        for (int v = 0; v < vectors; v++, row += LANES)
            store_first(row, LANES, add(load(row), sums[v]));
    }
}

#define PIECE_SIZED(vectors) \
    TARGET static void add_piece_##vectors(const dtf_row_sums *list, const float *from, float *to) { \
        add_piece(*list, from, to, vectors); \
    }
#define PIECE_NAMED(vectors) add_piece_##vectors,
EACH_SLAB_WIDTH(PIECE_SIZED)

void ADD_ROW_SUMS(const dtf_row_sums *list, const float *from, float *to, int64_t floats) {
    static void (*const sized[])(const dtf_row_sums *, const float *, float *) = {EACH_SLAB_WIDTH(PIECE_NAMED)};
    int64_t vectors = floats / LANES, step = dtf_ceil_div(vectors, dtf_ceil_div(vectors, SLAB_VECTORS));
    for (int64_t at = 0; at < vectors; at += step)
        sized[DTF_MIN(step, vectors - at) - 1](list, from + at * LANES, to + at * LANES);
}
