// The inner loops of the streamed product, one set for each vector width.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

enum {
    DTF_LINE = 16, // floats in a cache line
    DTF_TILE_ROWS = 6,
    DTF_TILE_COLUMNS = 64,
    DTF_TILE_DEPTH = 256, // the most terms of a sum that are added in registers
    DTF_STRIP_ROWS = 48,  // of a transposed a, copied at once
    DTF_TERMS_A_HINT = 2,
};

// Cuts a length into the fewest parts of at most `most`, equal but for the last, and of whole lines.
static inline int64_t dtf_even_step(int64_t length, int64_t most) {
    return dtf_ceil_div(dtf_ceil_div(length, dtf_ceil_div(length, most)), DTF_LINE) * DTF_LINE;
}

// c = a × b + beta c, where b is a packed panel.
typedef struct {
    const float *a, *b;
    int64_t a_row, a_term; // strides
    float *c;
    int64_t ldc;
    int rows, columns, depth;
    float beta;
    int hint_count;
    const float *hints[DTF_TILE_DEPTH / DTF_TERMS_A_HINT]; // to prefetch, spread over the arithmetic
} dtf_tile;

// Up to DTF_LINE terms of a panel, and where they lie in b.
typedef struct {
    const float *from;
    int64_t stride;
    float *panel;
    int depth, first_term, terms, columns;
} dtf_panel_piece;

typedef struct {
    int block_floats; // of b, packed at once; two blocks share the L2 cache
    void (*multiply)(const dtf_tile *tile);
    void (*pack)(const dtf_panel_piece *piece);
    void (*pack_transposed)(const dtf_panel_piece *piece);
    void (*copy_strip)(float *to, const float *from, int64_t stride, int terms, int rows);
} dtf_tile_kernels;

extern const dtf_tile_kernels dtf_tile_avx2, dtf_tile_avx512;
