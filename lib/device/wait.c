#include "device/wait.h"

#include "base/clock.h"
#include "base/memory.h"

static const double WAIT_SECONDS = 120;

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ended;
    dtf_status status;
} completion;

static void complete(void *context, dtf_status status) {
    completion *done = context;
    pthread_mutex_lock(&done->lock);
    done->status = status;
    done->ended = true;
    pthread_cond_signal(&done->changed);
    pthread_mutex_unlock(&done->lock);
}

dtf_status dtf_wait_for_device(const dtf_backend *backend, void *device) {
    completion *done = DTF_NEW(completion);
    pthread_mutex_init(&done->lock, NULL);
    dtf_cond_init(&done->changed);
    backend->when_done(device, complete, done);
    double deadline = dtf_now() + WAIT_SECONDS;
    pthread_mutex_lock(&done->lock);
    while (!done->ended && dtf_cond_wait_until(&done->changed, &done->lock, deadline))
        continue;
    bool ended = done->ended;
    pthread_mutex_unlock(&done->lock);
    if (!ended) // the device may yet write to `done`, so that stays allocated
        return dtf_fail(DTF_FAILED, "the device has not finished after %s", dtf_duration_text(WAIT_SECONDS).chars);
    dtf_status status = done->status;
    pthread_cond_destroy(&done->changed);
    pthread_mutex_destroy(&done->lock);
    free(done);
    return status;
}
