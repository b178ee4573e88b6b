#include "cpu/gemm/workspace.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

enum { CACHE_LINE = 64 };

static pthread_key_t key;
static bool have_key;

static void make_key(void) {
    have_key = pthread_key_create(&key, free) == 0;
}

void *dtf_gemm_workspace(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    void *own = have_key ? pthread_getspecific(key) : NULL;
    if (own || !have_key)
        return own;
    own = aligned_alloc(CACHE_LINE, DTF_GEMM_WORKSPACE_BYTES);
    if (own && pthread_setspecific(key, own) == 0)
        return own;
    free(own);
    return NULL;
}
