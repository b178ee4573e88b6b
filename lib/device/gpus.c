#include "device/gpus.h"

#include <dlfcn.h>
#include <string.h>

#include "base/memory.h"
#include "base/thread.h"
#include "device/installed.h"

static const char driver[] = "libcuda.so.1";

static dtf_status open_plugin(void **library, bool *expected) {
    const char *named = getenv("DTF_GPU_PLUGIN");
    *expected = named && *named;
    if (*expected) {
        *library = dtf_open_library(named, RTLD_NOW | RTLD_LOCAL);
        return *library ? DTF_OK : dtf_fail(DTF_FAILED, "cannot load DTF_GPU_PLUGIN: %s", dlerror());
    }
    // The plug-in brings hundreds of megabytes of libraries, which are of no use without the driver's.
    if (!dlopen(driver, RTLD_LAZY | RTLD_LOCAL))
        return dtf_fail(DTF_NOT_FOUND, "there is no NVIDIA driver: %s", dlerror());
    *expected = true;
    dtf_status status = dtf_open_plugin("cuda.so", RTLD_NOW | RTLD_LOCAL, library);
    if (status && status->code == DTF_NOT_FOUND)
        return dtf_context(status, "this build lacks the CUDA plug-in, which is made where nvcc is installed");
    return status;
}

static dtf_status look(const dtf_backend *cpu, dtf_gpus *gpus) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-'))
        return dtf_fail(DTF_NOT_FOUND, "CUDA_VISIBLE_DEVICES is \"%s\", which hides them all", visible);
    void *library = NULL;
    DTF_TRY(open_plugin(&library, &gpus->unexpected));
    const dtf_backend *backend = dlsym(library, DTF_BACKEND_SYMBOL);
    if (!backend || backend->version != DTF_BACKEND_VERSION)
        return dtf_fail(DTF_FAILED, "the GPU plug-in is not one of this version of dtf");
    if (backend->meet_host)
        backend->meet_host(cpu);
    int count = 0;
    dtf_status status = backend->count(&count);
    if (!status && count <= 0)
        status = dtf_fail(DTF_NOT_FOUND, "the driver lists none");
    if (status)
        return visible ? dtf_context(status, "CUDA_VISIBLE_DEVICES is \"%s\"", visible) : status;
    *gpus = (dtf_gpus){.backend = backend, .count = count};
    return DTF_OK;
}

const dtf_gpus *dtf_find_gpus(const dtf_backend *cpu) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static dtf_gpus gpus;
    pthread_mutex_lock(&lock);
    if (!gpus.backend && !gpus.why_none) {
        sigset_t mask = dtf_block_signals();
        dtf_status status = look(cpu, &gpus);
        dtf_restore_signals(&mask);
        gpus.why_none = status ? dtf_strdup(status->message) : NULL;
        dtf_status_free(status);
    }
    pthread_mutex_unlock(&lock);
    return &gpus;
}
