// The lock, arranged failures, and the functions that the linker's --wrap sends here.
#include <cublas_v2.h>
#include <cudnn.h>
#include <nccl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "cuda/double/double.h"

enum { MOST_FUNCTIONS = 256 };

cudaError_t double_sticky_error;
bool double_held, double_breaking;
double_world double_settings = {.driver_version = -1};

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct {
    const char *function;
    int calls;
} counts[MOST_FUNCTIONS];
static struct {
    bool armed;
    const char *function, *failed;
    int skip;
} failure;
static int live_objects;
static _Atomic int64_t skipped_seconds;

bool double_lock(void) {
    return pthread_mutex_lock(&lock) == 0;
}

void double_leave(const bool *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

void double_count(const char *function) {
    int slot = 0;
    while (counts[slot].function && counts[slot].function != function)
        slot++;
    counts[slot].function = function;
    counts[slot].calls++;
}

bool double_enter(const char *function) {
    double_lock();
    double_count(function);
    if (!failure.armed || (failure.function && strcmp(failure.function, function) != 0) || failure.skip-- > 0)
        return false;
    failure.armed = false;
    failure.failed = function;
    return true;
}

void double_reset(void) {
    DOUBLE_ENTER_ANYWAY();
    memset(counts, 0, sizeof counts);
    memset(&failure, 0, sizeof failure);
    double_sticky_error = cudaSuccess;
    double_held = double_breaking = false;
    double_settings = (double_world){.driver_version = -1};
}

void double_fail(const char *function, int skip) {
    DOUBLE_ENTER_ANYWAY();
    failure.armed = true;
    failure.function = function;
    failure.failed = NULL;
    failure.skip = skip;
}

const char *double_failed_function(void) {
    DOUBLE_ENTER_ANYWAY();
    return failure.failed;
}

int double_calls(const char *function) {
    DOUBLE_ENTER_ANYWAY();
    for (int slot = 0; counts[slot].function; slot++)
        if (strcmp(counts[slot].function, function) == 0)
            return counts[slot].calls;
    return 0;
}

void *double_new(size_t size) {
    live_objects++;
    return dtf_calloc(1, size);
}

void double_delete(void *object) {
    live_objects--;
    free(object);
}

int double_live_objects(void) {
    DOUBLE_ENTER_ANYWAY();
    return live_objects;
}

void double_hold(bool held) {
    DOUBLE_ENTER_ANYWAY();
    double_held = held;
}

void double_break(void) {
    DOUBLE_ENTER_ANYWAY();
    double_breaking = true;
}

void double_skip_seconds(double seconds) {
    skipped_seconds += (int64_t)seconds;
}

double __real_dtf_now(void);
void *__real_dlopen(const char *file, int mode);
void *__real_dlsym(void *handle, const char *name);

double __wrap_dtf_now(void) {
    return __real_dtf_now() + (double)skipped_seconds;
}

static const struct {
    const char *file;
    const double_export *exports;
} libraries[] = {
    {"libcublas.so." DOUBLE_QUOTE(CUBLAS_VER_MAJOR), double_blas_exports},
    {"libcudnn.so." DOUBLE_QUOTE(CUDNN_MAJOR), double_dnn_exports},
    {"libnccl.so." DOUBLE_QUOTE(NCCL_MAJOR), double_nccl_exports},
};

void *__wrap_dlopen(const char *file, int mode) {
    const char *lacking = getenv("DTF_CUDA_DOUBLE_LACKS");
    if (file && lacking && strncmp(file, lacking, strlen(lacking)) == 0) {
        DTF_AUTO_FREE char *absent = dtf_format("/absent/%s", file);
        return __real_dlopen(absent, mode);
    }
    for (size_t i = 0; file && i < DTF_COUNT(libraries); i++)
        if (strcmp(file, libraries[i].file) == 0)
            return (void *)&libraries[i];
    return __real_dlopen(file, mode);
}

void *__wrap_dlsym(void *handle, const char *name) {
    for (size_t i = 0; i < DTF_COUNT(libraries); i++) {
        if (handle != &libraries[i])
            continue;
        const double_export *entry = libraries[i].exports;
        while (entry->name && strcmp(entry->name, name) != 0)
            entry++;
        return entry->function;
    }
    return __real_dlsym(handle, name);
}
