#include "cpu/gemm/gemm.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "cpu/gemm/openblas.h"
#include "cpu/gemm/sparse.h"
#include "cpu/gemm/stream.h"
#include "cpu/simd.h"

// A team cuts the result into strips of this many rows or columns, and gives a thread at least this many multiply-adds.
enum { STRIP = 16, THREAD_WORK = 1 << 21 };

// Each instalment packs b again, and wakes the team. Its work is in multiply-adds a thread, about a millisecond's
// worth.
enum { MOST_PARTS = 8, PART_ROWS = 256, PART_WORK = 1 << 25 };

// In multiply-adds. Up to SMALL_WORK, OpenBLAS spends much of a call on setting up, and on AVX-512 it allocates. From
// LARGE_WORK on, it waits on memory while it packs, which only a product without a short side repays.
#define SMALL_WORK 1e6
#define LARGE_WORK 0x1p23
enum { LONG_SIDE = 256 };

// The choice is by rule and never by timing, so that one machine always gives the same bits.
static bool is_streamed(const dtf_gemm_args *g) {
    double work = (double)g->m * (double)g->n * (double)g->k;
    if (dtf_simd == DTF_SIMD_BASELINE)
        return false;
    return !dtf_openblas_is_fast() || work <= SMALL_WORK ||
           (work >= LARGE_WORK && DTF_MIN(g->m, DTF_MIN(g->n, g->k)) < LONG_SIDE);
}

// False if it lacks memory.
typedef bool product_kernel(const dtf_gemm_args *g);

static dtf_gemm_args rows_of(dtf_gemm_args g, int64_t first, int64_t end) {
    g.m = DTF_MIN(end, g.m) - first;
    g.a += g.transpose_a ? first : first * g.lda;
    g.c += first * g.ldc;
    return g;
}

// Each thread packs the whole of the operand that is not cut, so the longer side is the one to cut.
static dtf_gemm_args strips_of(dtf_gemm_args g, int64_t begin, int64_t end) {
    int64_t first = begin * STRIP;
    if (g.m >= g.n)
        return rows_of(g, first, end * STRIP);
    g.n = DTF_MIN(end * STRIP, g.n) - first;
    g.b += g.transpose_b ? first * g.ldb : first;
    g.c += first;
    return g;
}

static int64_t strip_count(const dtf_gemm_args *g) {
    return dtf_ceil_div(DTF_MAX(g->m, g->n), STRIP);
}

static int64_t fewest_strips(const dtf_gemm_args *g) {
    return dtf_ceil_div(THREAD_WORK / STRIP, DTF_MIN(g->m, g->n) * g->k);
}

static product_kernel *choose_kernel(dtf_team team, const dtf_gemm_args *g) {
    if (dtf_gemm_sparse_pays(g))
        return dtf_gemm_sparse;
    int threads = dtf_parallel_parts(team, strip_count(g), fewest_strips(g));
    dtf_gemm_args share = strips_of(*g, 0, dtf_ceil_div(strip_count(g), threads));
    return is_streamed(&share) ? dtf_gemm_stream : dtf_openblas_multiply;
}

typedef struct {
    const dtf_gemm_args *whole;
    product_kernel *kernel;
    atomic_bool failed;
} strips;

static void multiply_strips(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    strips *work = context;
    dtf_gemm_args g = strips_of(*work->whole, begin, end);
    if (!work->kernel(&g))
        atomic_store(&work->failed, true);
}

static dtf_status multiply(dtf_team team, product_kernel *kernel, const dtf_gemm_args *g) {
    strips work = {.whole = g, .kernel = kernel};
    dtf_parallel_for(team, strip_count(g), fewest_strips(g), multiply_strips, &work);
    if (atomic_load(&work.failed))
        return dtf_fail(DTF_FAILED, "no memory to multiply [%" PRId64 ", %" PRId64 "] by [%" PRId64 ", %" PRId64 "]",
                        g->m, g->k, g->k, g->n);
    return DTF_OK;
}

static bool is_empty(const dtf_gemm_args *g) {
    return g->m == 0 || g->n == 0 || g->k == 0;
}

static void scale_result(const dtf_gemm_args *g) {
    for (int64_t row = 0; row < g->m; row++)
        for (int64_t at = row * g->ldc; at < row * g->ldc + g->n; at++)
            g->c[at] = g->beta == 0 ? 0 : g->beta * g->c[at];
}

static dtf_status check_product(const dtf_gemm_args *g) {
    if (dtf_simd == DTF_SIMD_BASELINE)
        DTF_TRY(dtf_openblas_require());
    if ((g->m | g->n | g->k | g->lda | g->ldb | g->ldc) > INT32_MAX)
        return dtf_fail(DTF_FAILED, "cannot multiply matrices of 2^31 rows or columns, or more");
    return DTF_OK;
}

dtf_status dtf_gemm(dtf_team team, const dtf_gemm_args *args) {
    if (is_empty(args)) {
        scale_result(args);
        return DTF_OK;
    }
    DTF_TRY(check_product(args));
    return multiply(team, choose_kernel(team, args), args);
}

static int64_t rows_a_part(dtf_team team, const dtf_gemm_args *g) {
    int64_t enough = dtf_ceil_div((int64_t)PART_WORK * DTF_MAX(team.width, 1), g->n * g->k);
    return dtf_ceil_div(DTF_MAX(enough, dtf_ceil_div(g->m, MOST_PARTS)), PART_ROWS) * PART_ROWS;
}

dtf_status dtf_gemm_part(dtf_team team, const dtf_gemm_args *args, int64_t *rows_made) {
    int64_t first = *rows_made;
    *rows_made = args->m;
    if (is_empty(args))
        return dtf_gemm(team, args);
    DTF_TRY(check_product(args));
    product_kernel *kernel = choose_kernel(team, args);
    int64_t rows = rows_a_part(team, args);
    if (kernel != dtf_openblas_multiply && first + rows + rows / 2 <= args->m) // its bits may depend on the cuts
        *rows_made = first + rows;
    dtf_gemm_args part = rows_of(*args, first, *rows_made);
    return multiply(team, kernel, &part);
}
