#include "launch/membership.h"

#include <math.h>

#include "base/clock.h"
#include "base/thread.h"
#include "net/http_client.h"
#include "protocol/runs.h"

static const double reminder_interval = 1, answer_seconds = 5;

struct dtf_membership {
    dtf_membership_options options;
    dtf_http_set *calls; // woken only to stop
    pthread_t thread;
    pthread_mutex_t lock;
    bool stopping;
};

static bool is_stopping(dtf_membership *membership) {
    pthread_mutex_lock(&membership->lock);
    bool stopping = membership->stopping;
    pthread_mutex_unlock(&membership->lock);
    return stopping;
}

static void *remind(void *context) {
    dtf_membership *membership = context;
    const dtf_membership_options *options = &membership->options;
    json_auto_t *body = dtf_join_request_write(&(dtf_join_request){options->self->address, options->self->index});
    for (bool was_refused = false;;) {
        dtf_http_completion answer;
        dtf_http_next(membership->calls, dtf_now() + reminder_interval, &answer);
        if (is_stopping(membership))
            return NULL;
        dtf_http_start(membership->calls, 0,
                       &(dtf_http_request){options->master, "POST", "/v1/join", body, answer_seconds});
        if (!dtf_http_next(membership->calls, INFINITY, &answer)) // the call's own time-out ends it
            return NULL;
        bool refused = answer.status && answer.reached;
        if (refused && !was_refused)
            options->on_refusal(options->context, answer.status->message);
        was_refused = refused;
        dtf_status_free(answer.status);
        json_decref(answer.reply);
    }
}

static void free_membership(dtf_membership *membership) {
    dtf_http_set_free(membership->calls);
    pthread_mutex_destroy(&membership->lock);
    free(membership);
}

dtf_status dtf_membership_start(const dtf_membership_options *options, dtf_membership **out) {
    dtf_membership *membership = DTF_NEW(dtf_membership);
    membership->options = *options;
    membership->calls = dtf_http_set_new(options->credentials);
    pthread_mutex_init(&membership->lock, NULL);
    dtf_status status = dtf_thread_start(&membership->thread, "dtf-membership", remind, membership);
    if (status)
        free_membership(membership);
    *out = status ? NULL : membership;
    return status;
}

void dtf_membership_stop(dtf_membership *membership) {
    if (!membership)
        return;
    pthread_mutex_lock(&membership->lock);
    membership->stopping = true;
    pthread_mutex_unlock(&membership->lock);
    dtf_http_wake(membership->calls);
    pthread_join(membership->thread, NULL);
    free_membership(membership);
}
