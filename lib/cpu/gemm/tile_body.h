// The loops of tile.h, for tile_avx2.c and tile_avx512.c. Each first defines `vector`, LANES, VECTORS
// (across the registers that hold a row's sums), TARGET, and the functions of vectors that are used here.
//
// A panel is packed as groups of GROUP columns, each group term after term, with zeros or repeats past the last column.
#pragma once

#include "base/memory.h"
#include "cpu/gemm/tile.h"

enum { GROUP = VECTORS * LANES, TERMS_A_HINT = DTF_TERMS_A_HINT * DTF_TILE_COLUMNS / GROUP };

INLINE void add_term(vector sums[][VECTORS], const float *const a[], int64_t at, const float *b, int rows,
                     int vectors) {
    vector terms[VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        terms[v] = load(b + (ptrdiff_t)v * LANES);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        vector factor = spread(a[r][at]);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = multiply_add(factor, terms[v], sums[r][v]);
    }
}

INLINE void store_sums(const dtf_tile *t, vector sums[][VECTORS], int column, int rows, int vectors, bool whole) {
    const float beta = t->beta;
    const int64_t ldc = t->ldc, wanted = t->rows;
    const int last = t->columns - column - (vectors - 1) * LANES;
    float *const result = t->c + column;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        if (r == rows - 1 && r == wanted)
            break;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            float *c = result + r * ldc + (ptrdiff_t)v * LANES;
            int lanes = whole || v < vectors - 1 ? LANES : last;
            vector sum = add(sums[r][v], spread(0)); // -0 becomes 0, as it may or may not when zeros are skipped
            store_first(c, lanes, beta == 0 ? sum : multiply_add(spread(beta), load_first(c, lanes), sum));
        }
    }
}

// `rows` and `vectors` are constants, so that the sums are registers. The tile may have one row fewer.
INLINE void multiply_group(const dtf_tile *t, int column, int rows, int vectors) {
    vector sums[DTF_TILE_ROWS][VECTORS];
    const float *a[DTF_TILE_ROWS], *b = t->b + (ptrdiff_t)column * t->depth, *end = b + (ptrdiff_t)t->depth * GROUP;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        a[r] = t->a + (r < rows - 1 ? r : t->rows - 1) * t->a_row;
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = spread(0);
    }
    int64_t at = 0, step = t->a_term;
    for (int hint = column / GROUP; hint < t->hint_count; hint += DTF_TILE_COLUMNS / GROUP) {
        __builtin_prefetch(t->hints[hint], 0, 2);
#pragma GCC unroll 2
        for (int i = 0; i < TERMS_A_HINT; i++, at += step, b += GROUP)
            add_term(sums, a, at, b, rows, vectors);
    }
#pragma GCC unroll 2
    for (; b < end; at += step, b += GROUP)
        add_term(sums, a, at, b, rows, vectors);
    if (t->columns - column >= vectors * LANES)
        store_sums(t, sums, column, rows, vectors, true);
    else
        store_sums(t, sums, column, rows, vectors, false);
}

#define SIZED(rows, vectors) \
    TARGET static void multiply_##rows##_by_##vectors(const dtf_tile *t, int column) { \
        multiply_group(t, column, rows, vectors); \
    }
#define NAMED(rows, vectors) multiply_##rows##_by_##vectors,
EACH_WIDTH(SIZED, 2)
EACH_WIDTH(SIZED, 4)
EACH_WIDTH(SIZED, 6)

static void multiply(const dtf_tile *t) {
    static void (*const sized[][VECTORS])(const dtf_tile *, int) = {
        {EACH_WIDTH(NAMED, 2)}, {EACH_WIDTH(NAMED, 4)}, {EACH_WIDTH(NAMED, 6)}};
    for (int column = 0; column < t->columns; column += GROUP)
        sized[(t->rows - 1) / 2][(DTF_MIN(t->columns - column, GROUP) - 1) / LANES](t, column);
}

// Into rows of `width`.
INLINE void copy_rows(float *to, int width, const float *from, int64_t stride, int rows, int floats) {
    for (int row = 0; row < rows; row++, from += stride, to += width) {
        UNROLLED
        for (int at = 0; at < width; at += LANES)
            store_first(to + at, LANES, floats >= width ? load(from + at) : load_first(from + at, floats - at));
    }
}

TARGET static void copy_strip(float *to, const float *from, int64_t stride, int terms, int rows) {
    copy_rows(to, DTF_STRIP_ROWS, from, stride, terms, rows);
}

INLINE float *packed_at(const dtf_panel_piece *p, int term, int column) {
    return p->panel + (ptrdiff_t)(column / GROUP * p->depth + p->first_term + term) * GROUP + column % GROUP;
}

TARGET static void pack(const dtf_panel_piece *p) {
    for (int column = 0; column < p->columns; column += GROUP)
        copy_rows(packed_at(p, 0, column), GROUP, p->from + column, p->stride, p->terms, p->columns - column);
}

INLINE void pack_square(const dtf_panel_piece *p, int term, int column, int terms, int columns) {
    const float *from = p->from + column * p->stride + term;
    float *to = packed_at(p, term, column);
    vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = load_first(from + DTF_MIN(i, columns - 1) * p->stride, terms);
    transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < terms)
            store_first(to + (ptrdiff_t)i * GROUP, LANES, square[i]);
}

TARGET static void pack_transposed(const dtf_panel_piece *p) {
    for (int column = 0; column < p->columns; column += LANES) {
        for (int term = 0; term < p->terms; term += LANES) {
            if (p->terms - term >= LANES && p->columns - column >= LANES)
                pack_square(p, term, column, LANES, LANES);
            else
                pack_square(p, term, column, p->terms - term, p->columns - column);
        }
    }
}
