#include "cpu/gemm.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <strings.h>

#include "base/memory.h"
#include "cpu/gemm_sparse.h"
#include "cpu/gemm_stream.h"
#include "cpu/simd.h"
#include "device/installed.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_STORED = 111, CBLAS_TRANSPOSED = 112 };

// A team cuts the result into strips of this many rows or columns, and gives a thread at least this many multiply-adds.
enum { STRIP = 16, THREAD_WORK = 1 << 21 };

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

static bool multiply(const dtf_gemm_args *g) {
    if (is_streamed(g))
        return dtf_gemm_stream(g);
    openblas_sgemm(CBLAS_ROW_MAJOR, g->transpose_a ? CBLAS_TRANSPOSED : CBLAS_AS_STORED,
                   g->transpose_b ? CBLAS_TRANSPOSED : CBLAS_AS_STORED, (int)g->m, (int)g->n, (int)g->k, 1, g->a,
                   (int)g->lda, g->b, (int)g->ldb, g->beta, g->c, (int)g->ldc);
    return true;
}

typedef struct {
    const dtf_gemm_args *whole;
    bool by_rows, sparse;
    atomic_bool failed;
} strips;

static void multiply_strips(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    strips *work = context;
    dtf_gemm_args g = *work->whole;
    int64_t first = begin * STRIP;
    if (work->by_rows) {
        g.m = DTF_MIN(end * STRIP, g.m) - first;
        g.a += g.transpose_a ? first : first * g.lda;
        g.c += first * g.ldc;
    } else {
        g.n = DTF_MIN(end * STRIP, g.n) - first;
        g.b += g.transpose_b ? first * g.ldb : first;
        g.c += first;
    }
    if (!(work->sparse ? dtf_gemm_sparse : multiply)(&g))
        atomic_store(&work->failed, true);
}

static void scale_result(const dtf_gemm_args *g) {
    for (int64_t row = 0; row < g->m; row++)
        for (int64_t at = row * g->ldc; at < row * g->ldc + g->n; at++)
            g->c[at] = g->beta == 0 ? 0 : g->beta * g->c[at];
}

dtf_status dtf_gemm(dtf_team team, const dtf_gemm_args *args) {
    if (args->m == 0 || args->n == 0 || args->k == 0) {
        scale_result(args);
        return DTF_OK;
    }
    DTF_TRY(require_a_kernel());
    if ((args->m | args->n | args->k | args->lda | args->ldb | args->ldc) > INT32_MAX)
        return dtf_fail(DTF_FAILED, "cannot multiply matrices of 2^31 rows or columns, or more");
    // Each thread packs the whole of the operand that is not cut, so the longer side is the one to cut.
    strips work = {.whole = args, .by_rows = args->m >= args->n, .sparse = dtf_gemm_sparse_pays(args)};
    int64_t cut = DTF_MAX(args->m, args->n), strip_work = DTF_MIN(args->m, args->n) * args->k;
    dtf_parallel_for(team, dtf_ceil_div(cut, STRIP), dtf_ceil_div(THREAD_WORK / STRIP, strip_work), multiply_strips,
                     &work);
    if (atomic_load(&work.failed))
        return dtf_fail(DTF_FAILED, "no memory to multiply [%" PRId64 ", %" PRId64 "] by [%" PRId64 ", %" PRId64 "]",
                        args->m, args->k, args->k, args->n);
    return DTF_OK;
}
