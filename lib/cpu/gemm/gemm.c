#include "cpu/gemm/gemm.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "cpu/gemm/sparse.h"
#include "cpu/gemm/stream.h"
#include "cpu/simd.h"
#include "device/installed.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_STORED = 111, CBLAS_TRANSPOSED = 112 };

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

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static bool openblas_is_wide;
static char load_error[256];
static void (*openblas_sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                              const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);

static dtf_simd_level width_of_core(const char *name) {
    static const struct {
        const char *name;
        dtf_simd_level level;
    } cores[] = {
        {"Haswell", DTF_SIMD_AVX2},    {"Zen", DTF_SIMD_AVX2},          {"Excavator", DTF_SIMD_AVX2},
        {"SkylakeX", DTF_SIMD_AVX512}, {"Cooperlake", DTF_SIMD_AVX512}, {"SapphireRapids", DTF_SIMD_AVX512},
    };
    for (size_t i = 0; i < DTF_COUNT(cores); i++)
        if (strcasecmp(name, cores[i].name) == 0)
            return cores[i].level;
    return DTF_SIMD_BASELINE;
}

// Returns whether its kernels are as wide as the CPU's vectors.
static bool load_openblas(void) {
    void *library = dtf_open_library("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    openblas_sgemm = library ? dlsym(library, "cblas_sgemm") : NULL;
    if (!openblas_sgemm) {
        (void)snprintf(load_error, sizeof load_error, "%s", dlerror());
        return false;
    }
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    if (set_threads)
        set_threads(1);
    const char *(*core_name)(void) = dlsym(library, "openblas_get_corename");
    return core_name && width_of_core(core_name()) >= dtf_simd;
}

static void load(void) {
    openblas_is_wide = load_openblas();
}

// The choice is by rule and never by timing, so that one machine always gives the same bits.
static bool is_streamed(const dtf_gemm_args *g) {
    double work = (double)g->m * (double)g->n * (double)g->k;
    if (dtf_simd == DTF_SIMD_BASELINE)
        return false;
    return !openblas_is_wide || work <= SMALL_WORK ||
           (work >= LARGE_WORK && DTF_MIN(g->m, DTF_MIN(g->n, g->k)) < LONG_SIDE);
}

static dtf_status require_a_kernel(void) {
    pthread_once(&loaded, load);
    if (openblas_sgemm || dtf_simd != DTF_SIMD_BASELINE)
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "multiplying matrices needs OpenBLAS (Debian's libopenblas0): %s", load_error);
}

// False if it lacks memory.
typedef bool product_kernel(const dtf_gemm_args *g);

static bool multiply_by_openblas(const dtf_gemm_args *g) {
    openblas_sgemm(CBLAS_ROW_MAJOR, g->transpose_a ? CBLAS_TRANSPOSED : CBLAS_AS_STORED,
                   g->transpose_b ? CBLAS_TRANSPOSED : CBLAS_AS_STORED, (int)g->m, (int)g->n, (int)g->k, 1, g->a,
                   (int)g->lda, g->b, (int)g->ldb, g->beta, g->c, (int)g->ldc);
    return true;
}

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
    return is_streamed(&share) ? dtf_gemm_stream : multiply_by_openblas;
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
    DTF_TRY(require_a_kernel());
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
    if (kernel != multiply_by_openblas && first + rows + rows / 2 <= args->m) // its bits may depend on the cuts
        *rows_made = first + rows;
    dtf_gemm_args part = rows_of(*args, first, *rows_made);
    return multiply(team, kernel, &part);
}
