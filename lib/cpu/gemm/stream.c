// Training multiplies a few rows of a batch by weights that are far larger than the cache, and so are their gradients.
// A BLAS copies a block of the weights, waiting on memory, and only then computes. Here the arithmetic on one block
// prefetches the next, which is packed a piece after each tile, and prefetches the result's lines too.
#include "cpu/gemm/stream.h"

#if defined(__x86_64__)
#include "base/memory.h"
#include "cpu/gemm/tile.h"
#include "cpu/gemm/workspace.h"
#include "cpu/simd.h"

enum { LINE = DTF_LINE, ROWS = DTF_TILE_ROWS, PANEL = DTF_TILE_COLUMNS, STRIP = DTF_STRIP_ROWS, MOST_BLOCK = 64 << 10 };

typedef struct {
    _Alignas(64) float blocks[2][MOST_BLOCK];
    float strip[DTF_TILE_DEPTH * STRIP];
} workspace;
_Static_assert(sizeof(workspace) <= DTF_GEMM_WORKSPACE_BYTES, "the workspace is too small");

// Part of b, on its way into panels.
typedef struct {
    int64_t first_term, first_column;
    int depth, columns, panels;
    float *packed;
    int pieces, hinted, done;
} block;

// Adds as many of `count` lines as the tile has time for.
DTF_INLINE void hint_lines(dtf_tile *t, const float *first, int64_t stride, int count) {
    const float **to = t->hints + t->hint_count;
    count = DTF_MIN(count, t->depth / LINE * (LINE / DTF_TERMS_A_HINT) - t->hint_count);
    t->hint_count += count;
#pragma GCC unroll 4
    for (int i = 0; i < count; i++, first += stride)
        to[i] = first;
}

DTF_INLINE void hint(dtf_tile *t, const float *first, int64_t stride, int rows, int floats) {
    for (int at = 0; at < floats; at += LINE)
        hint_lines(t, first + at, stride, rows);
}

// Pieces are numbered along b's stored rows.
static dtf_panel_piece piece_of(const dtf_gemm_args *g, const block *part, int index) {
    int down = (part->depth + LINE - 1) / LINE;
    int term = (g->transpose_b ? index % down : index / part->panels) * LINE;
    int column = (g->transpose_b ? index / down : index % part->panels) * PANEL;
    int64_t k = part->first_term + term, n = part->first_column + column;
    return (dtf_panel_piece){.from = g->b + (g->transpose_b ? n * g->ldb + k : k * g->ldb + n),
                             .stride = g->ldb,
                             .panel = part->packed + (ptrdiff_t)column * part->depth,
                             .depth = part->depth,
                             .first_term = term,
                             .terms = DTF_MIN(part->depth - term, LINE),
                             .columns = DTF_MIN(part->columns - column, PANEL)};
}

static void pack_until(const dtf_tile_kernels *kernels, const dtf_gemm_args *g, block *part, int end) {
    for (; part->done < end; part->done++) {
        dtf_panel_piece piece = piece_of(g, part, part->done);
        (g->transpose_b ? kernels->pack_transposed : kernels->pack)(&piece);
    }
}

static void hint_piece(const dtf_gemm_args *g, block *part, dtf_tile *t) {
    dtf_panel_piece p = piece_of(g, part, part->hinted++);
    hint(t, p.from, g->ldb, g->transpose_b ? p.columns : p.terms, g->transpose_b ? p.terms : p.columns);
}

// Sums are cut into equal runs of whole pieces, by k alone. A block past the last column is empty.
static block block_at(const dtf_tile_kernels *kernels, const dtf_gemm_args *g, int64_t term, int64_t column) {
    int64_t depth = dtf_even_step(g->k, DTF_TILE_DEPTH);
    block part = {.first_term = term,
                  .first_column = column,
                  .depth = (int)DTF_MIN(g->k - term, depth),
                  .columns = (int)DTF_MIN(g->n - column, kernels->block_floats / depth / PANEL * PANEL)};
    part.panels = (part.columns + PANEL - 1) / PANEL;
    part.pieces = (part.depth + LINE - 1) / LINE * part.panels;
    return part;
}

static void hint_next_result(const dtf_gemm_args *g, const block *part, int64_t row, int column, dtf_tile *t) {
    column += PANEL;
    if (column >= part->columns) {
        column = 0;
        row += ROWS;
    }
    if (row < g->m)
        hint(t, g->c + row * g->ldc + part->first_column + column, g->ldc, (int)DTF_MIN(g->m - row, ROWS),
             DTF_MIN(part->columns - column, PANEL));
}

// One tile's share of the rows of a that come next.
static void hint_next_rows(const dtf_gemm_args *g, const block *part, int64_t row, int panel, dtf_tile *t) {
    if (g->transpose_a) {
        int64_t next = row / STRIP * STRIP + STRIP;
        int shares = part->panels * (STRIP / ROWS), each = (part->depth + shares - 1) / shares;
        int first = ((int)(row % STRIP) / ROWS * part->panels + panel) * each;
        if (next < g->m && first < part->depth)
            hint(t, g->a + (part->first_term + first) * g->lda + next, g->lda, DTF_MIN(each, part->depth - first),
                 (int)DTF_MIN(g->m - next, STRIP));
        return;
    }
    for (int64_t next = row + ROWS + panel; next < DTF_MIN(row + ROWS + ROWS, g->m); next += part->panels)
        hint_lines(t, g->a + next * g->lda + part->first_term, LINE, part->depth / LINE);
}

static void multiply_block(const dtf_tile_kernels *kernels, const dtf_gemm_args *g, const block *part, block *next,
                           float *strip) {
    dtf_tile t;
    t.a_row = g->transpose_a ? 1 : g->lda;
    t.a_term = g->transpose_a ? STRIP : 1;
    t.ldc = g->ldc;
    t.depth = part->depth;
    t.beta = part->first_term ? 1 : g->beta;
    int64_t tiles_left = dtf_ceil_div(g->m, ROWS) * part->panels;
    for (int64_t row = 0; row < g->m; row += ROWS) {
        t.rows = (int)DTF_MIN(g->m - row, ROWS);
        if (g->transpose_a && row % STRIP == 0)
            kernels->copy_strip(strip, g->a + part->first_term * g->lda + row, g->lda, part->depth,
                                (int)DTF_MIN(g->m - row, STRIP));
        t.a = g->transpose_a ? strip + row % STRIP : g->a + row * g->lda + part->first_term;
        for (int column = 0; column < part->columns; column += PANEL) {
            t.columns = DTF_MIN(part->columns - column, PANEL);
            t.b = part->packed + (ptrdiff_t)column * part->depth;
            t.c = g->c + row * g->ldc + part->first_column + column;
            t.hint_count = 0;
            hint_next_result(g, part, row, column, &t);
            // As late as may be, so that the next block does not crowd this one out of the cache.
            int arrived = next->hinted;
            if (--tiles_left <= next->pieces - next->hinted && next->hinted < next->pieces)
                hint_piece(g, next, &t);
            hint_next_rows(g, part, row, column / PANEL, &t);
            kernels->multiply(&t);
            pack_until(kernels, g, next, arrived);
        }
    }
}

// For one of a batch of small products, such as each example's vectors with each other. It is all in the cache.
static void multiply_small(const dtf_tile_kernels *kernels, const dtf_gemm_args *g, float *packed) {
    int depth = (int)g->k, columns = (int)g->n;
    for (int term = 0; term < depth; term += LINE) {
        dtf_panel_piece piece = {g->b + (g->transpose_b ? term : term * g->ldb),
                                 g->ldb,
                                 packed,
                                 depth,
                                 term,
                                 DTF_MIN(depth - term, LINE),
                                 columns};
        (g->transpose_b ? kernels->pack_transposed : kernels->pack)(&piece);
    }
    dtf_tile t;
    t.a_row = g->transpose_a ? 1 : g->lda;
    t.a_term = g->transpose_a ? g->lda : 1;
    t.b = packed;
    t.ldc = g->ldc;
    t.columns = columns;
    t.depth = depth;
    t.beta = g->beta;
    t.hint_count = 0;
    for (int64_t row = 0; row < g->m; row += ROWS) {
        t.rows = (int)DTF_MIN(g->m - row, ROWS);
        t.a = g->a + row * t.a_row;
        t.c = g->c + row * g->ldc;
        kernels->multiply(&t);
    }
}

bool dtf_gemm_stream(const dtf_gemm_args *g) {
    const dtf_tile_kernels *kernels = dtf_simd == DTF_SIMD_AVX512 ? &dtf_tile_avx512 : &dtf_tile_avx2;
    workspace *own = dtf_gemm_workspace();
    if (!own)
        return false;
    if (g->m <= PANEL && g->n <= PANEL && g->k <= PANEL && DTF_MAX(g->lda, g->ldb) <= PANEL) {
        multiply_small(kernels, g, own->blocks[0]);
        return true;
    }
    block part = block_at(kernels, g, 0, 0);
    part.packed = own->blocks[0];
    for (int turn = 1; part.columns; turn ^= 1) {
        pack_until(kernels, g, &part, part.pieces);
        block next = part.first_term + part.depth < g->k
                         ? block_at(kernels, g, part.first_term + part.depth, part.first_column)
                         : block_at(kernels, g, 0, part.first_column + part.columns);
        next.packed = own->blocks[turn];
        multiply_block(kernels, g, &part, &next, own->strip);
        part = next;
    }
    return true;
}
#else
bool dtf_gemm_stream(const dtf_gemm_args *args) {
    (void)args;
    return false;
}
#endif
