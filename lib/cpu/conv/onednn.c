#include "cpu/conv/onednn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#if DTF_HAS_ONEDNN_HEADERS && DNNL_VERSION_MAJOR == 2
enum { VERSION = 2 };
#else
enum { VERSION = 3 };
#endif

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static void *library;
static void (*set_openmp_threads)(int);

static void load(void) {
    const char *setting = getenv("DTF_ONEDNN");
    if (setting && strcmp(setting, "0") == 0)
        return;
    library = dlopen(VERSION == 2 ? "libdnnl.so.2" : "libdnnl.so.3", RTLD_LAZY | RTLD_LOCAL);
    if (library)
        set_openmp_threads = dlsym(library, "omp_set_num_threads");
}

int dtf_onednn_version(void) {
    pthread_once(&loaded, load);
    return library ? VERSION : 0;
}

void *dtf_onednn_symbol(const char *name) {
    return dtf_onednn_version() ? dlsym(library, name) : NULL;
}

void dtf_onednn_enter(void) {
    static _Thread_local bool entered;
    if (!entered && dtf_onednn_version() && set_openmp_threads)
        set_openmp_threads(1);
    entered = true;
}
