// The loops of slab.h. As for tile_body.h, the file that includes this first defines its vectors.
#pragma once

#include "base/memory.h"
#include "cpu/gemm/slab.h"
#include "cpu/gemm/tile.h"

enum { SLAB_COLUMNS = SLAB_VECTORS * LANES, RESULT_ROWS_AHEAD = 6 };

INLINE int padded(int floats) {
    return (floats + LANES - 1) / LANES * LANES;
}

INLINE void prefetch_floats(const float *first, int count) {
    for (int at = 0; at < count; at += DTF_LINE)
        __builtin_prefetch(first + at, 0, 2);
    __builtin_prefetch(first + count - 1, 0, 2);
}

// `vectors` is a constant, so that the sums are registers.
INLINE void multiply_slab(const dtf_slab *shared, int vectors) {
    const dtf_slab s = *shared;
    const int rows = s.a->rows, width = vectors * LANES, last = s.columns - (vectors - 1) * LANES;
    const int hints_a_row = (s.next.rows + rows - 1) / rows;
    const float *values = s.a->values;
    const uint8_t *terms = s.a->terms;
    int64_t at = 0;
    for (int row = 0, hinted = 0; row < rows; row++) {
        for (int end = DTF_MIN(hinted + hints_a_row, s.next.rows); hinted < end; hinted++)
            prefetch_floats(s.next.first + hinted * s.next.stride, s.next.floats);
        float *carried = s.carried + (ptrdiff_t)row * width, *c = s.c + row * s.ldc;
        if (s.ends_run && row + RESULT_ROWS_AHEAD < rows)
            prefetch_floats(c + RESULT_ROWS_AHEAD * s.ldc, s.columns);
        vector sums[SLAB_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[v] = s.begins_run ? spread(0) : load(carried + (ptrdiff_t)v * LANES);
        for (const int64_t end = s.a->ends[row]; at < end; at++) {
            const float *b = s.b + (ptrdiff_t)terms[at] * width;
            __asm__("" : "+r"(b)); // or every load is indexed, which is slower
            const vector factor = spread(values[at]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[v] = multiply_add(factor, load(b + (ptrdiff_t)v * LANES), sums[v]);
        }
        if (!s.ends_run) {
            UNROLLED
            for (int v = 0; v < vectors; v++)
                store_first(carried + (ptrdiff_t)v * LANES, LANES, sums[v]);
            continue;
        }
        UNROLLED
        for (int v = 0; v < vectors; v++, c += LANES) {
            int lanes = v < vectors - 1 ? LANES : last;
            vector sum = add(sums[v], spread(0)); // -0 becomes 0, as in a tile
            store_first(c, lanes, s.adds_to_c ? add(sum, load_first(c, lanes)) : sum);
        }
    }
}

#define EIGHT_SLAB_WIDTHS(each) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8)
#define SLAB_SIZED(vectors) \
    TARGET static void multiply_slab_##vectors(const dtf_slab *slab) { \
        multiply_slab(slab, vectors); \
    }
#define SLAB_NAMED(vectors) multiply_slab_##vectors,
EACH_SLAB_WIDTH(SLAB_SIZED)

static void multiply_any_slab(const dtf_slab *slab) {
    static void (*const sized[])(const dtf_slab *) = {EACH_SLAB_WIDTH(SLAB_NAMED)};
    sized[(slab->columns - 1) / LANES](slab);
}

// A number minus itself has no bit set, unless it is infinite or NaN.
INLINE vector note_finite(vector seen, vector value) {
    return either(seen, subtract(value, value));
}

TARGET static bool pack_slab(float *to, const dtf_patch *shared) {
    const dtf_patch b = *shared;
    vector seen = spread(0);
    for (int row = 0; row < b.rows; row++) {
        const float *from = b.first + row * b.stride;
        int at = 0;
#pragma GCC unroll 4
        for (; at + LANES <= b.floats; at += LANES, to += LANES) {
            vector value = load(from + at);
            seen = note_finite(seen, value);
            store_first(to, LANES, value);
        }
        if (at < b.floats) {
            vector value = load_first(from + at, b.floats - at);
            seen = note_finite(seen, value);
            store_first(to, LANES, value);
            to += LANES;
        }
    }
    return !nonzero_lanes(seen);
}

// Writes all LANES rows of `to`.
INLINE vector transpose_square(float *to, int width, const float *from, int64_t stride, int rows, int floats,
                               vector seen) {
    vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = load_first(from + DTF_MIN(i, rows - 1) * stride, floats);
    transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        seen = note_finite(seen, square[i]);
        store_first(to + (ptrdiff_t)i * width, LANES, square[i]);
    }
    return seen;
}

TARGET static bool pack_slab_transposed(float *to, const dtf_patch *shared) {
    const dtf_patch b = *shared;
    const int width = padded(b.rows);
    vector seen = spread(0);
    for (int row = 0; row < b.rows; row += LANES) {
        for (int at = 0; at < b.floats; at += LANES) {
            float *corner = to + (ptrdiff_t)at * width + row;
            const float *from = b.first + row * b.stride + at;
            seen = b.rows - row >= LANES && b.floats - at >= LANES
                       ? transpose_square(corner, width, from, b.stride, LANES, LANES, seen)
                       : transpose_square(corner, width, from, b.stride, b.rows - row, b.floats - at, seen);
        }
    }
    return !nonzero_lanes(seen);
}

INLINE void list_more(dtf_factors *to, const dtf_patch a) {
    int end = to->rows ? to->ends[to->rows - 1] : 0, *ends = to->ends + to->rows;
    for (int row = 0; row < a.rows; row++) {
        const float *from = a.first + row * a.stride;
        int at = 0;
        for (; at + LANES <= a.floats; at += LANES)
            end += keep_nonzero(to->values + end, to->terms + end, load(from + at), at);
        if (at < a.floats)
            end += keep_nonzero(to->values + end, to->terms + end, load_first(from + at, a.floats - at), at);
        ends[row] = end;
    }
    to->rows += a.rows;
}

TARGET static void list_factors(dtf_factors *to, const dtf_patch *a) {
    to->rows = 0;
    list_more(to, *a);
}

TARGET static void list_factors_transposed(dtf_factors *to, const dtf_patch *a) {
    _Alignas(64) float turned[DTF_LINE * DTF_SLAB_DEPTH];
    to->rows = 0;
    for (int at = 0; at < a->floats; at += DTF_LINE) {
        dtf_patch part = {a->first + at, a->stride, a->rows, DTF_MIN(a->floats - at, DTF_LINE)};
        (void)pack_slab_transposed(turned, &part);
        list_more(to, (dtf_patch){turned, padded(part.rows), part.floats, part.rows});
    }
}

#define SLAB_KERNELS list_factors, list_factors_transposed, pack_slab, pack_slab_transposed, multiply_any_slab
