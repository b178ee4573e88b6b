#include "device/gpu_vetting.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/thread.h"
#include "base/version.h"
#include "device/gpu_checker.h"
#include "device/installed.h"

// Both from the start. A task answers nobody meanwhile, so they are within a run's default --timeout.
static const double others_check_seconds = 15, check_seconds = 45;

typedef struct {
    const char *checker;
    int index;
    double started;
    char *key;
    dtf_status reason;
    pthread_t thread;
    bool has_thread;
} vetting;

static void add_file(dtf_text *key, const char *path) {
    DTF_AUTO_FREE char *real = realpath(path, NULL);
    struct stat file = {0};
    (void)stat(path, &file);
    dtf_text_printf(key, "; %s %jd %jd.%09ld", real ? real : path, (intmax_t)file.st_size,
                    (intmax_t)file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
}

static void add_file_that_holds(dtf_text *key, const void *address) {
    Dl_info found;
    if (address && dladdr(address, &found))
        add_file(key, found.dli_fname);
}

// It has the card itself, and not only its model, since one of a kind may be faulty.
static dtf_status make_key(const dtf_backend *backend, dtf_device_facts *facts, vetting *gpu) {
    dtf_device_software software = {0};
    DTF_TRY(backend->describe(gpu->index, facts));
    DTF_TRY(backend->find_software(gpu->index, &software));
    DTF_AUTO_FREE dtf_text key = {0};
    dtf_text_printf(&key, "%s %s; driver %d; dtf " DTF_VERSION, facts->name, facts->uuid, software.driver_version);
    add_file(&key, gpu->checker);
    add_file_that_holds(&key, backend);
    for (size_t i = 0; i < DTF_COUNT(software.libraries); i++)
        add_file_that_holds(&key, software.libraries[i]);
    json_auto_t *as_stored = dtf_json_text(key.chars);
    gpu->key = dtf_strdup(json_string_value(as_stored));
    return DTF_OK;
}

static dtf_gpu_finding check(void *context) {
    const vetting *gpu = context;
    return dtf_gpu_run_checker(gpu->checker, gpu->index, gpu->started + check_seconds);
}

static void *recall_or_check(void *context) {
    vetting *gpu = context;
    DTF_AUTO_FREE char *path = dtf_gpu_record_path(gpu->key);
    dtf_gpu_finding finding = dtf_gpu_recall(path, gpu->key, gpu->started + others_check_seconds, check, gpu);
    if (finding.outcome == DTF_GPU_UNFINISHED)
        gpu->reason = dtf_fail(DTF_FAILED, "its check could not be finished: %s", finding.reason);
    else if (finding.outcome == DTF_GPU_WRONG)
        gpu->reason = dtf_fail(DTF_FAILED, "it failed its check: %s%s%s%s", finding.reason, path ? " (removing " : "",
                               path ? path : "", path ? " has it checked again)" : "");
    return NULL;
}

static void start(vetting *gpu) {
    dtf_status refusal = dtf_thread_start(&gpu->thread, "dtf-gpu-check", recall_or_check, gpu);
    gpu->has_thread = !refusal;
    dtf_status_free(refusal);
    if (!gpu->has_thread)
        recall_or_check(gpu);
}

void dtf_vet_gpus(const dtf_backend *backend, int count, dtf_device_facts *facts, dtf_status *reasons) {
    DTF_AUTO_FREE char *checker = NULL;
    dtf_status lost = dtf_installed_path("dtf-inspect", &checker);
    DTF_AUTO_FREE vetting *gpus = DTF_NEW_ARRAY(vetting, count);
    for (int i = 0; i < count; i++) {
        gpus[i] = (vetting){.checker = checker, .index = i};
        gpus[i].reason = lost ? dtf_status_copy(lost) : make_key(backend, &facts[i], &gpus[i]);
        gpus[i].started = dtf_now();
        if (!gpus[i].reason)
            start(&gpus[i]);
    }
    for (int i = 0; i < count; i++) {
        if (gpus[i].has_thread)
            pthread_join(gpus[i].thread, NULL);
        reasons[i] = gpus[i].reason;
        free(gpus[i].key);
    }
    dtf_status_free(lost);
}
