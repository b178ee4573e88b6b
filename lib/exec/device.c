#include "exec/device.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/thread.h"

#define COPY_SECONDS 120.0
enum { STAGING_BYTES = DTF_GATHER_BYTES };

dtf_status dtf_gpu_open(const dtf_backend *backend, int number, dtf_gpu **out) {
    DTF_AUTO_FREE dtf_gpu *gpu = DTF_NEW(dtf_gpu);
    *gpu = (dtf_gpu){backend, .number = number, .lock = PTHREAD_MUTEX_INITIALIZER,
                     .staging_lock = PTHREAD_MUTEX_INITIALIZER};
    DTF_TRY(backend->describe(number, &gpu->facts));
    sigset_t mask = dtf_block_signals();
    dtf_status status = backend->open(number, &gpu->handle);
    dtf_restore_signals(&mask);
    DTF_TRY(status);
    *out = gpu;
    gpu = NULL;
    return DTF_OK;
}

void dtf_gpu_close(dtf_gpu *gpu) {
    if (!gpu || gpu->stuck)
        return;
    if (gpu->staging)
        dtf_gpu_free_pinned(gpu, gpu->staging, STAGING_BYTES);
    gpu->backend->close(gpu->handle);
    free(gpu);
}

static dtf_status alloc_within_limit(dtf_device device, size_t bytes, void **address) {
    int64_t left = DTF_MAX(device.memory_limit - device.gpu->bytes_used, 0);
    if (device.memory_limit && (int64_t)bytes > left)
        return dtf_fail(DTF_FAILED,
                        "out of GPU memory: %s (%zu bytes) are needed, and %s (%" PRId64 " bytes) are free of the %s "
                        "that gpu_options.per_process_gpu_memory_fraction allows",
                        dtf_bytes_text((int64_t)bytes).chars, bytes, dtf_bytes_text(left).chars, left,
                        dtf_bytes_text(device.memory_limit).chars);
    DTF_TRY(device.backend->alloc(device.handle, bytes, address));
    device.gpu->bytes_used += (int64_t)bytes;
    return DTF_OK;
}

dtf_status dtf_device_alloc(dtf_device device, size_t bytes, void **address) {
    if (!device.gpu)
        return device.backend->alloc(device.handle, bytes, address);
    dtf_status status;
    DTF_WITH_GPU(device.gpu, status = alloc_within_limit(device, bytes, address));
    return status;
}

void dtf_device_free(dtf_device device, void *address, size_t bytes) {
    if (!device.gpu)
        device.backend->free(device.handle, address, bytes);
    else if (!device.gpu->stuck)
        DTF_WITH_GPU(device.gpu, device.backend->free(device.handle, address, bytes),
                     device.gpu->bytes_used -= (int64_t)bytes);
}

void dtf_gpu_free_pinned(dtf_gpu *gpu, void *address, size_t bytes) {
    if (!gpu->stuck)
        DTF_WITH_GPU(gpu, gpu->backend->free_pinned(gpu->handle, address, bytes));
}

dtf_status dtf_device_room(dtf_device device, int64_t *bytes) {
    dtf_status status;
    int64_t used;
    DTF_WITH_GPU(device.gpu, status = device.backend->free_bytes(device.handle, bytes), used = device.gpu->bytes_used);
    if (!status && device.memory_limit)
        *bytes = DTF_MIN(*bytes, DTF_MAX(device.memory_limit - used, 0));
    return status;
}

typedef struct {
    dtf_device device;
    dtf_copy_direction direction;
    void *to;
    const void *from;
    size_t bytes;
    const dtf_device_span *spans; // in place of `from`, or NULL
    size_t span_count;
    dtf_status refusal;

    pthread_mutex_t lock; // for the rest
    pthread_cond_t changed;
    bool ended;
    dtf_status fault;
} copying;

static void copy_now(void *context) {
    copying *work = context;
    const dtf_backend *backend = work->device.backend;
    for (size_t i = 0, at = 0; i < work->span_count && !work->refusal; at += work->spans[i++].bytes)
        work->refusal = backend->copy_to_host(work->device.handle, (char *)work->to + at, work->spans[i].address,
                                              work->spans[i].bytes);
    if (work->spans)
        return;
    work->refusal = (work->direction == DTF_TO_HOST ? backend->copy_to_host : backend->copy_to_device)(
        work->device.handle, work->to, work->from, work->bytes);
}

static void copy_ended(void *context, dtf_status status) {
    copying *work = context;
    pthread_mutex_lock(&work->lock);
    work->fault = status;
    work->ended = true;
    pthread_cond_signal(&work->changed);
    pthread_mutex_unlock(&work->lock);
}

static void queue_copy(void *context) {
    copying *work = context;
    DTF_WITH_GPU(work->device.gpu, copy_now(work),
                 work->device.backend->when_done(work->device.handle, copy_ended, work));
}

// If the device is late it may yet use `work` and the staging memory, so both are then left to it.
static dtf_status copy_staged(dtf_loop *loop, const copying *wanted) {
    copying *work = DTF_NEW(copying);
    *work = *wanted;
    pthread_mutex_init(&work->lock, NULL);
    dtf_cond_init(&work->changed);
    dtf_loop_call(loop, queue_copy, work);
    double began = dtf_now();
    pthread_mutex_lock(&work->lock);
    while (!work->ended && !wanted->device.gpu->stuck && dtf_now() < began + COPY_SECONDS)
        dtf_cond_wait_until(&work->changed, &work->lock, dtf_now() + DTF_STUCK_LOOK_SECONDS);
    bool ended = work->ended;
    pthread_mutex_unlock(&work->lock);
    if (!ended) {
        wanted->device.gpu->staging = NULL;
        return dtf_fail(DTF_FAILED, "the GPU has not finished a copy in %s",
                        dtf_duration_text(dtf_now() - began).chars);
    }
    dtf_status status = dtf_status_first(work->refusal, work->fault);
    pthread_cond_destroy(&work->changed);
    pthread_mutex_destroy(&work->lock);
    free(work);
    return status;
}

// With memory that is not pinned, queueing a copy could hold the loop up until the queue had drained.
static dtf_status copy_through_staging(dtf_loop *loop, const copying *whole) {
    dtf_gpu *gpu = whole->device.gpu;
    dtf_status status = DTF_OK;
    if (!gpu->staging)
        DTF_WITH_GPU(gpu, status = gpu->backend->alloc_pinned(gpu->handle, STAGING_BYTES, &gpu->staging));
    for (size_t at = 0; !status && at < whole->bytes; at += STAGING_BYTES) {
        char *to = (char *)whole->to + at;
        const char *from = (const char *)whole->from + at;
        size_t bytes = DTF_MIN(whole->bytes - at, STAGING_BYTES);
        bool to_host = whole->direction == DTF_TO_HOST;
        if (!to_host)
            from = memcpy(gpu->staging, from, bytes);
        status = copy_staged(loop, &(copying){whole->device, whole->direction, to_host ? gpu->staging : to, from,
                                              .bytes = bytes, .spans = whole->spans, .span_count = whole->span_count});
        if (to_host && !status)
            memcpy(to, gpu->staging, bytes);
    }
    return status;
}

static dtf_status copy(dtf_loop *loop, copying work) {
    dtf_gpu *gpu = work.device.gpu;
    if (!gpu) {
        dtf_loop_call(loop, copy_now, &work);
        return work.refusal;
    }
    pthread_mutex_lock(&gpu->staging_lock);
    dtf_status status = copy_through_staging(loop, &work);
    pthread_mutex_unlock(&gpu->staging_lock);
    return status;
}

dtf_status dtf_device_copy(dtf_device device, dtf_loop *loop, dtf_copy_direction direction, void *to, const void *from,
                           size_t bytes) {
    return copy(loop, (copying){device, direction, to, from, .bytes = bytes});
}

dtf_status dtf_device_gather(dtf_device device, dtf_loop *loop, const dtf_device_span *spans, size_t count, void *to) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += spans[i].bytes;
    if (bytes > DTF_GATHER_BYTES)
        return dtf_invalid("%zu bytes are too many to gather at once", bytes);
    return count ? copy(loop, (copying){device, DTF_TO_HOST, to, spans[0].address, bytes, spans, .span_count = count})
                 : DTF_OK;
}
