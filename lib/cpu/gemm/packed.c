// The panels of tile.h lie one after another, each with all of b's terms, in the runs that one tile adds.
#include "cpu/gemm/packed.h"

#include "cpu/cpu.h"
#include "cpu/gemm/tile.h"
#include "cpu/simd.h"

enum { PANEL = DTF_TILE_COLUMNS };

// NULL on a CPU whose products are all OpenBLAS's.
static const dtf_tile_kernels *tile_kernels(void) {
#if defined(__x86_64__)
    if (dtf_simd != DTF_SIMD_BASELINE)
        return dtf_simd == DTF_SIMD_AVX512 ? &dtf_tile_avx512 : &dtf_tile_avx2;
#endif
    return NULL;
}

int64_t dtf_gemm_packed_floats(const dtf_gemm_args *args) {
    return tile_kernels() ? dtf_ceil_div(args->n, PANEL) * PANEL * args->k : 0;
}

typedef struct {
    const dtf_gemm_args *args;
    float *packed;
} packing;

static void pack_panels(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const packing *work = context;
    const dtf_gemm_args *g = work->args;
    const dtf_tile_kernels *kernels = tile_kernels();
    int64_t run = dtf_even_step(g->k, DTF_TILE_DEPTH);
    for (int64_t column = begin * PANEL; column < end * PANEL; column += PANEL) {
        for (int64_t term = 0; term < g->k; term += DTF_LINE) {
            int64_t first = term - term % run;
            dtf_panel_piece piece = {.from = g->b + (g->transpose_b ? column * g->ldb + term : term * g->ldb + column),
                                     .stride = g->ldb,
                                     .panel = work->packed + column * g->k + first * PANEL,
                                     .depth = (int)DTF_MIN(g->k - first, run),
                                     .first_term = (int)(term - first),
                                     .terms = (int)DTF_MIN(g->k - term, DTF_LINE),
                                     .columns = (int)DTF_MIN(g->n - column, PANEL)};
            (g->transpose_b ? kernels->pack_transposed : kernels->pack)(&piece);
        }
    }
}

void dtf_gemm_pack(dtf_team team, const dtf_gemm_args *args, float *packed) {
    if (dtf_gemm_packed_floats(args))
        dtf_parallel_for(team, dtf_ceil_div(args->n, PANEL), dtf_cpu_grain(PANEL * args->k), pack_panels,
                         &(packing){args, packed});
}

// A run of a panel stays in the cache while it meets all the rows.
dtf_status dtf_gemm_packed(const dtf_gemm_args *args, const float *packed) {
    const dtf_tile_kernels *kernels = tile_kernels();
    if (!kernels)
        return dtf_gemm((dtf_team){0}, args);
    int64_t run = dtf_even_step(args->k, DTF_TILE_DEPTH);
    dtf_tile t;
    t.a_row = args->lda;
    t.a_term = 1;
    t.ldc = args->ldc;
    t.hint_count = 0;
    for (int64_t column = 0; column < args->n; column += PANEL) {
        t.columns = (int)DTF_MIN(args->n - column, PANEL);
        for (int64_t term = 0; term < args->k; term += run) {
            t.b = packed + column * args->k + term * PANEL;
            t.depth = (int)DTF_MIN(args->k - term, run);
            t.beta = term ? 1 : args->beta;
            for (int64_t row = 0; row < args->m; row += DTF_TILE_ROWS) {
                t.rows = (int)DTF_MIN(args->m - row, DTF_TILE_ROWS);
                t.a = args->a + row * args->lda + term;
                t.c = args->c + row * args->ldc + column;
                kernels->multiply(&t);
            }
        }
    }
    return DTF_OK;
}
