#include "cpu/gemm/openblas.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cpu/simd.h"

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_STORED = 111, CBLAS_TRANSPOSED = 112 };

// Each call takes a buffer from a table, which has two for each of the build's MAX_THREADS, and at least 50. The
// library keeps a few for itself.
enum { FEWEST_BUFFERS = 50, BUFFERS_KEPT = 2, MOST_THREADS = 1 << 16 };

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static bool is_fast;
static char load_error[256];
static sem_t turns;
static void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a,
                     int lda, const float *b, int ldb, float beta, float *c, int ldc);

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

// A serial build takes its buffers without a lock, so two callers may get the same one.
static unsigned most_callers(void *library) {
    static const char label[] = "MAX_THREADS=";
    int (*parallel)(void) = dlsym(library, "openblas_get_parallel");
    if (!parallel || parallel() == 0)
        return 1;
    const char *(*config)(void) = dlsym(library, "openblas_get_config");
    const char *found = config ? strstr(config(), label) : NULL;
    unsigned long threads = found ? strtoul(found + strlen(label), NULL, 10) : 0;
    return (unsigned)DTF_MAX(2 * DTF_MIN(threads, MOST_THREADS), FEWEST_BUFFERS) - BUFFERS_KEPT;
}

static void load(void) {
    void *library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    sgemm = library ? dlsym(library, "cblas_sgemm") : NULL;
    if (!sgemm) {
        (void)snprintf(load_error, sizeof load_error, "%s", dlerror());
        return;
    }
    void (*set_threads)(int) = dlsym(library, "openblas_set_num_threads");
    if (set_threads)
        set_threads(1);
    unsigned callers = most_callers(library);
    sem_init(&turns, 0, callers);
    const char *(*core_name)(void) = dlsym(library, "openblas_get_corename");
    is_fast = callers > 1 && core_name && width_of_core(core_name()) >= dtf_simd;
}

dtf_status dtf_openblas_require(void) {
    pthread_once(&loaded, load);
    if (sgemm)
        return DTF_OK;
    return dtf_fail(DTF_FAILED, "multiplying matrices needs OpenBLAS (Debian's libopenblas0): %s", load_error);
}

bool dtf_openblas_is_fast(void) {
    pthread_once(&loaded, load);
    return is_fast;
}

bool dtf_openblas_multiply(const dtf_gemm_args *g) {
    TEMP_FAILURE_RETRY(sem_wait(&turns));
    sgemm(CBLAS_ROW_MAJOR, g->transpose_a ? CBLAS_TRANSPOSED : CBLAS_AS_STORED,
          g->transpose_b ? CBLAS_TRANSPOSED : CBLAS_AS_STORED, (int)g->m, (int)g->n, (int)g->k, 1, g->a, (int)g->lda,
          g->b, (int)g->ldb, g->beta, g->c, (int)g->ldc);
    sem_post(&turns);
    return true;
}
