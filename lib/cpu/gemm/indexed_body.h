// The loop of indexed.h. As for tile_body.h, the file that includes this first defines its vectors.
#pragma once

#include "base/memory.h"
#include "cpu/gemm/indexed.h"
#include "cpu/gemm/tile.h"

// `rows`, `vectors` and `whole` are constants, so that the sums are registers. Rows past the last repeat it.
INLINE void multiply_indexed_tile(const dtf_indexed_product *p, int64_t row, int64_t column, int rows, int vectors,
                                  bool whole) {
    const int last = whole ? LANES : (int)(p->columns - column) - (vectors - 1) * LANES;
    vector sums[DTF_TILE_ROWS][VECTORS];
    const float *a[DTF_TILE_ROWS], *b = p->b + column;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + p->rows[DTF_MIN(row + r, p->row_count - 1)];
        __asm__("" : "+r"(a[r])); // or the offsets are added again for every term
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = spread(0);
    }
    for (const int32_t *term = p->terms, *end = term + p->term_count; term < end; term++, b += p->columns) {
        vector of_b[VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            of_b[v] = load_first(b + (ptrdiff_t)v * LANES, v < vectors - 1 ? LANES : last);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            const vector factor = spread(a[r][*term]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[r][v] = multiply_add(factor, of_b[v], sums[r][v]);
        }
    }
    UNROLLED
    for (int r = 0; r < rows; r++) {
        if (row + r == p->row_count)
            break;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            float *c = p->c + (row + r) * p->columns + column + (ptrdiff_t)v * LANES;
            int lanes = v < vectors - 1 ? LANES : last;
            store_first(c, lanes, p->adds ? add(load_first(c, lanes), sums[r][v]) : sums[r][v]);
        }
    }
}

INLINE void multiply_indexed_columns(const dtf_indexed_product p, int64_t column, int vectors, bool whole) {
    int64_t row = 0;
    for (; p.row_count - row > DTF_TILE_ROWS / 2; row += DTF_TILE_ROWS)
        multiply_indexed_tile(&p, row, column, DTF_TILE_ROWS, vectors, whole);
    if (row < p.row_count)
        multiply_indexed_tile(&p, row, column, DTF_TILE_ROWS / 2, vectors, whole);
}

#define INDEXED_SIZED(whole, vectors) \
    TARGET static void multiply_indexed_##whole##_##vectors(const dtf_indexed_product *p, int64_t column) { \
        multiply_indexed_columns(*p, column, vectors, whole); \
    }
#define INDEXED_NAMED(whole, vectors) multiply_indexed_##whole##_##vectors,
EACH_WIDTH(INDEXED_SIZED, 0)
EACH_WIDTH(INDEXED_SIZED, 1)

void MULTIPLY_INDEXED(const dtf_indexed_product *product) {
    static void (*const sized[][VECTORS])(const dtf_indexed_product *, int64_t) = {{EACH_WIDTH(INDEXED_NAMED, 0)},
                                                                                   {EACH_WIDTH(INDEXED_NAMED, 1)}};
    enum { MOST = VECTORS * LANES };
    for (int64_t column = 0; column < product->columns; column += MOST) {
        int64_t count = DTF_MIN(product->columns - column, MOST);
        sized[count % LANES == 0][(count - 1) / LANES](product, column);
    }
}
