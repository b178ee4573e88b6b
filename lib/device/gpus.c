#include "device/gpus.h"

#include <dlfcn.h>
#include <string.h>

#include "base/memory.h"
#include "base/thread.h"
#include "device/gpu_vetting.h"
#include "device/installed.h"

static const char driver[] = "libcuda.so.1";

enum { MOST_GPUS = 256 };

static dtf_status open_plugin(void **library, bool *expected) {
    const char *named = getenv("DTF_GPU_PLUGIN");
    *expected = named && *named;
    if (*expected) {
        *library = dlopen(named, RTLD_NOW | RTLD_LOCAL);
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

static dtf_status load(const dtf_backend *cpu, dtf_gpus *gpus) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!*visible || *visible == '-'))
        return dtf_fail(DTF_NOT_FOUND, "CUDA_VISIBLE_DEVICES is \"%s\", which hides them all", visible);
    void *library = NULL;
    dtf_status status = open_plugin(&library, &gpus->unexpected);
    gpus->passed_over = gpus->unexpected;
    DTF_TRY(status);
    const dtf_backend *backend = dlsym(library, DTF_BACKEND_SYMBOL);
    if (!backend || backend->version != DTF_BACKEND_VERSION)
        return dtf_fail(DTF_FAILED, "the GPU plug-in is not one of this version of dtf");
    if (backend->meet_host)
        backend->meet_host(cpu);
    int count = 0;
    status = backend->count(&count);
    if (!status && count <= 0)
        status = dtf_fail(DTF_NOT_FOUND, "the driver lists none");
    gpus->passed_over = status && status->code != DTF_NOT_FOUND;
    if (status)
        return visible ? dtf_context(status, "CUDA_VISIBLE_DEVICES is \"%s\"", visible) : status;
    *gpus = (dtf_gpus){.backend = backend, .seen = DTF_MIN(count, MOST_GPUS)};
    return DTF_OK;
}

dtf_status dtf_load_unchecked_gpus(const dtf_backend *cpu, const dtf_backend **backend, int *count) {
    dtf_gpus gpus = {0};
    DTF_TRY(load(cpu, &gpus));
    *backend = gpus.backend;
    *count = gpus.seen;
    return DTF_OK;
}

// "GPU 0 (NAME), GPU 1 (NAME): REASON; GPU 3 (NAME): REASON"
static char *list_reasons(const dtf_gpus *gpus) {
    dtf_text text = {0};
    bool same_as_last = false;
    for (int i = 0; i < gpus->seen; i++) {
        if (!gpus->reasons[i])
            continue;
        dtf_text_printf(&text, "%sGPU %d (%s)", same_as_last ? ", " : text.length ? "; " : "", i, gpus->facts[i].name);
        const dtf_error *next = i + 1 < gpus->seen ? gpus->reasons[i + 1] : DTF_OK;
        same_as_last = next && strcmp(next->message, gpus->reasons[i]->message) == 0;
        if (!same_as_last)
            dtf_text_printf(&text, ": %s", gpus->reasons[i]->message);
    }
    return text.chars;
}

static void sort_out(dtf_gpus *gpus) {
    dtf_device_facts *facts = DTF_NEW_ARRAY(dtf_device_facts, gpus->seen);
    dtf_status *reasons = DTF_NEW_ARRAY(dtf_status, gpus->seen);
    int *usable = DTF_NEW_ARRAY(int, gpus->seen);
    dtf_vet_gpus(gpus->backend, gpus->seen, facts, reasons);
    DTF_AUTO_FREE dtf_text uuids = {0};
    for (int i = 0; i < gpus->seen; i++) {
        dtf_text_printf(&uuids, "%s ", facts[i].uuid);
        if (!reasons[i])
            usable[gpus->count++] = i;
    }
    gpus->facts = facts;
    gpus->reasons = reasons;
    gpus->identity = dtf_hash_bytes(uuids.chars, uuids.length);
    gpus->usable = usable;
    gpus->passed_over = gpus->seen - gpus->count;
    gpus->why_none = list_reasons(gpus);
    gpus->unexpected = gpus->passed_over > 0;
}

const dtf_gpus *dtf_find_gpus(const dtf_backend *cpu) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static dtf_gpus gpus;
    pthread_mutex_lock(&lock);
    if (!gpus.backend && !gpus.why_none) {
        sigset_t mask = dtf_block_signals();
        dtf_status status = load(cpu, &gpus);
        if (status)
            gpus.why_none = dtf_strdup(status->message);
        else
            sort_out(&gpus);
        dtf_restore_signals(&mask);
        dtf_status_free(status);
    }
    pthread_mutex_unlock(&lock);
    return &gpus;
}
