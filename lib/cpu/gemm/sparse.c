// Each row of a becomes a list of its nonzero factors, and each factor scales one row of a packed slab of b. That takes
// a load for every multiply-add, so a slab is small enough for the L1 cache. Terms are added in stream.c's order.
#include "cpu/gemm/sparse.h"

#include "base/memory.h"
#include "cpu/gemm/stream.h"

enum { SAMPLES = 64, SAMPLE_FLOATS = 16 };

// Down the rows in even steps, and across them by the golden ratio, so that no regular pattern is in step with it.
double dtf_nonzero_share(const float *matrix, int64_t rows, int64_t floats, int64_t stride) {
    int width = (int)DTF_MIN(floats, SAMPLE_FLOATS), nonzero = 0;
    for (uint32_t sample = 0; sample < SAMPLES; sample++) {
        uint64_t across = (uint64_t)(uint32_t)(sample * 0x9e3779b9U) * (uint64_t)(floats - width + 1) >> 32;
        const float *from = matrix + sample * rows / SAMPLES * stride + across;
        for (int i = 0; i < width; i++)
            nonzero += from[i] != 0;
    }
    return (double)nonzero / (SAMPLES * width);
}

#if defined(__x86_64__)
#include "cpu/gemm/slab.h"
#include "cpu/gemm/tile.h"
#include "cpu/gemm/workspace.h"
#include "cpu/simd.h"

// Below these, listing and packing cost more than the zeros save.
enum { FEWEST_ROWS = 8, FEWEST_COLUMNS = 32, FEWEST_TERMS = 16, LEAST_WORK = 1 << 18 };

typedef struct {
    _Alignas(64) float packed[DTF_SLAB_DEPTH * DTF_SLAB_COLUMNS];
    float carried[DTF_LISTED_ROWS * DTF_SLAB_COLUMNS];
    dtf_factors factors[DTF_TILE_DEPTH / DTF_SLAB_DEPTH];
} workspace;
_Static_assert(sizeof(workspace) <= DTF_GEMM_WORKSPACE_BYTES, "the workspace is too small");

typedef struct {
    int64_t first;
    int count;
} span;

// The loops, from the outermost. A run's terms are summed apart from the others', and it has several slabs.
typedef struct {
    span rows, run, columns, slab;
} place;

static const dtf_slab_kernels *own_kernels(void) {
    return dtf_simd == DTF_SIMD_AVX512 ? &dtf_slab_avx512 : &dtf_slab_avx2;
}

static int64_t end_of(span s) {
    return s.first + s.count;
}

static span span_at(int64_t first, int64_t step, int64_t end) {
    return (span){first, (int)DTF_MIN(step, end - first)};
}

static span rows_at(const dtf_gemm_args *g, int64_t first) {
    return span_at(first, dtf_even_step(g->m, DTF_LISTED_ROWS), g->m);
}

static span run_at(const dtf_gemm_args *g, int64_t first) {
    return span_at(first, dtf_even_step(g->k, DTF_TILE_DEPTH), g->k);
}

// A narrow slab has too few sums to keep the multipliers busy, so the last two share what is left.
static span columns_at(const dtf_gemm_args *g, int64_t first) {
    int64_t left = g->n - first, usual = own_kernels()->usual_columns;
    if (left <= own_kernels()->most_columns)
        return span_at(first, left, g->n);
    return span_at(first, left < 2 * usual ? dtf_even_step(left, usual) : usual, g->n);
}

static span slab_at(span run, int64_t first) {
    return span_at(first, dtf_even_step(run.count, DTF_SLAB_DEPTH), end_of(run));
}

// False after the last place.
static bool advance(const dtf_gemm_args *g, place *at) {
    if (end_of(at->slab) < end_of(at->run)) {
        at->slab = slab_at(at->run, end_of(at->slab));
        return true;
    }
    at->columns = columns_at(g, end_of(at->columns) % g->n);
    if (at->columns.first == 0) {
        at->run = run_at(g, end_of(at->run) % g->k);
        if (at->run.first == 0)
            at->rows = rows_at(g, end_of(at->rows));
    }
    at->slab = slab_at(at->run, at->run.first);
    return at->rows.count > 0;
}

static dtf_patch patch_of(const float *matrix, int64_t stride, bool transposed, span down, span across) {
    span rows = transposed ? across : down, floats = transposed ? down : across;
    return (dtf_patch){matrix + rows.first * stride + floats.first, stride, rows.count, floats.count};
}

static dtf_patch patch_of_b(const dtf_gemm_args *g, const place *at) {
    return patch_of(g->b, g->ldb, g->transpose_b, at->slab, at->columns);
}

bool dtf_gemm_sparse(const dtf_gemm_args *g) {
    const dtf_slab_kernels *kernels = own_kernels();
    workspace *own = dtf_gemm_workspace();
    if (!own)
        return false;
    place at = {rows_at(g, 0), run_at(g, 0), columns_at(g, 0), slab_at(run_at(g, 0), 0)};
    dtf_factors *factors = own->factors;
    for (bool more = true; more;) {
        if (at.columns.first == 0) {
            dtf_patch a = patch_of(g->a, g->lda, g->transpose_a, at.rows, at.slab);
            (g->transpose_a ? kernels->list_transposed : kernels->list)(factors, &a);
        }
        dtf_patch b = patch_of_b(g, &at);
        if (!(g->transpose_b ? kernels->pack_transposed : kernels->pack)(own->packed, &b))
            return dtf_gemm_stream(g); // zero times an infinity or a NaN is not zero
        dtf_slab slab = {.a = factors,
                         .b = own->packed,
                         .columns = at.columns.count,
                         .begins_run = at.slab.first == at.run.first,
                         .ends_run = end_of(at.slab) == end_of(at.run),
                         .adds_to_c = at.run.first > 0,
                         .carried = own->carried,
                         .c = g->c + at.rows.first * g->ldc + at.columns.first,
                         .ldc = g->ldc};
        more = advance(g, &at);
        if (more)
            slab.next = patch_of_b(g, &at);
        kernels->multiply(&slab);
        factors = slab.ends_run ? own->factors : factors + 1;
    }
    return true;
}

bool dtf_gemm_sparse_pays(const dtf_gemm_args *g) {
    if (dtf_simd == DTF_SIMD_BASELINE || g->beta != 0 || g->m < FEWEST_ROWS || g->n < FEWEST_COLUMNS ||
        g->k < FEWEST_TERMS || (double)g->m * (double)g->n * (double)g->k < LEAST_WORK)
        return false;
    const dtf_slab_kernels *kernels = own_kernels();
    double filled = (double)DTF_MIN(g->n, kernels->usual_columns) / kernels->usual_columns;
    int64_t rows = g->transpose_a ? g->k : g->m, floats = g->transpose_a ? g->m : g->k;
    return dtf_nonzero_share(g->a, rows, floats, g->lda) <= kernels->most_nonzero * filled;
}
#else
bool dtf_gemm_sparse_pays(const dtf_gemm_args *args) {
    (void)args;
    return false;
}

bool dtf_gemm_sparse(const dtf_gemm_args *args) {
    return dtf_gemm_stream(args);
}
#endif
