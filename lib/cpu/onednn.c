#include "cpu/onednn.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "device/installed.h"

#if DTF_HAS_ONEDNN_HEADERS && DNNL_VERSION_MAJOR == 2
enum { PREFERRED_VERSION = 2, OTHER_VERSION = 3 };
#else
enum { PREFERRED_VERSION = 3, OTHER_VERSION = 2 };
#endif

static pthread_once_t loaded = PTHREAD_ONCE_INIT;
static void *library;
static int version;
static void (*set_openmp_threads)(int);

static bool open_version(int major) {
    library = dtf_open_library(major == 2 ? "libdnnl.so.2" : "libdnnl.so.3", RTLD_LAZY | RTLD_LOCAL);
    version = library ? major : 0;
    return library;
}

static void load(void) {
    const char *setting = getenv("DTF_ONEDNN");
    if (setting && strcmp(setting, "0") == 0)
        return;
    if (open_version(PREFERRED_VERSION) || open_version(OTHER_VERSION))
        set_openmp_threads = dlsym(library, "omp_set_num_threads");
}

int dtf_onednn_version(void) {
    pthread_once(&loaded, load);
    return version;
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
