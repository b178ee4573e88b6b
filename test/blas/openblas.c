// A stand-in for OpenBLAS, which spoils a product whenever it has more callers at once than the real one is safe for.
// DTF_TEST_BLAS is the build: "serial", or "pthread" with 50 buffers.
#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BUFFERS = 50, TRANSPOSED = 112 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t crowded = PTHREAD_COND_INITIALIZER;
static int callers, most_callers;
static struct timespec held_until;

int openblas_get_parallel(void) {
    const char *build = getenv("DTF_TEST_BLAS");
    return build && strcmp(build, "pthread") == 0;
}

const char *openblas_get_config(void) {
    return openblas_get_parallel() ? "OpenBLAS 0.3.21 MAX_THREADS=8" : "OpenBLAS 0.3.21 SINGLE_THREADED";
}

const char *openblas_get_corename(void) {
    return "SkylakeX";
}

// The first calls are held up, so that all threads that may come in do, on a host of any speed and size.
static bool enter_safely(void) {
    int safe = openblas_get_parallel() ? BUFFERS : 1;
    pthread_mutex_lock(&lock);
    if (!held_until.tv_sec) {
        clock_gettime(CLOCK_REALTIME, &held_until);
        held_until.tv_sec++;
    }
    if (++callers > most_callers)
        most_callers = callers;
    if (most_callers > safe)
        pthread_cond_broadcast(&crowded);
    while (most_callers <= safe && pthread_cond_timedwait(&crowded, &lock, &held_until) == 0)
        continue;
    bool safely = most_callers <= safe;
    pthread_mutex_unlock(&lock);
    return safely;
}

void cblas_sgemm(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha, const float *a, int lda,
                 const float *b, int ldb, float beta, float *c, int ldc) {
    (void)order;
    bool safely = enter_safely();
    for (long i = 0; i < m; i++) {
        for (long j = 0; j < n; j++) {
            float sum = safely ? 0 : NAN;
            for (long l = 0; l < k; l++)
                sum += a[transpose_a == TRANSPOSED ? l * lda + i : i * lda + l] *
                       b[transpose_b == TRANSPOSED ? j * ldb + l : l * ldb + j];
            c[i * ldc + j] = alpha * sum + (beta == 0 ? 0 : beta * c[i * ldc + j]);
        }
    }
    pthread_mutex_lock(&lock);
    callers--;
    pthread_mutex_unlock(&lock);
}
