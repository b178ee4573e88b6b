#include "launch/verdict.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/memory.h"
#include "cluster/spec.h"
#include "protocol/launch.h"

static const double poll_seconds = 0.5;

struct dtf_verdict {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t others;
    json_t *asked, *told; // sets of names
    bool posted;
    dtf_ending ending;
};

static dtf_status answer(void *context, const dtf_request *request, json_t **reply) {
    dtf_verdict *verdict = context;
    DTF_AUTO_MESSAGE dtf_verdict_request *asked = NULL;
    DTF_TRY(dtf_verdict_request_read(request->body, &asked));
    const char *name = asked->name;
    double deadline = dtf_now() + poll_seconds;
    pthread_mutex_lock(&verdict->lock);
    if (json_object_size(verdict->asked) < (size_t)2 * DTF_MAX_TASKS)
        json_object_set_new(verdict->asked, name, json_true());
    while (!verdict->posted && dtf_cond_wait_until(&verdict->changed, &verdict->lock, deadline))
        continue;
    if (verdict->posted) {
        const dtf_ending *ending = &verdict->ending;
        *reply = dtf_verdict_reply_write(
            &(dtf_verdict_reply){&(dtf_chief_ending){ending->code, ending->step, ending->checkpoint.chars}});
        json_object_set_new(verdict->told, name, json_true());
        pthread_cond_broadcast(&verdict->changed);
    }
    pthread_mutex_unlock(&verdict->lock);
    return DTF_OK;
}

const dtf_route dtf_verdict_routes[] = {{.method = "POST", .pattern = "/v1/verdict", .handler = answer}, {0}};

dtf_verdict *dtf_verdict_new(size_t others) {
    dtf_verdict *verdict = DTF_NEW(dtf_verdict);
    pthread_mutex_init(&verdict->lock, NULL);
    dtf_cond_init(&verdict->changed);
    verdict->others = others;
    verdict->asked = json_object();
    verdict->told = json_object();
    return verdict;
}

void dtf_verdict_free(dtf_verdict *verdict) {
    if (!verdict)
        return;
    json_decref(verdict->asked);
    json_decref(verdict->told);
    pthread_cond_destroy(&verdict->changed);
    pthread_mutex_destroy(&verdict->lock);
    free(verdict);
}

void dtf_verdict_post(dtf_verdict *verdict, const dtf_ending *ending, double linger, double patience) {
    double posted_at = dtf_now();
    pthread_mutex_lock(&verdict->lock);
    verdict->posted = true;
    verdict->ending = *ending;
    pthread_cond_broadcast(&verdict->changed);
    for (;;) {
        size_t asked = json_object_size(verdict->asked), told = json_object_size(verdict->told);
        double deadline = posted_at + (asked < verdict->others ? patience : linger);
        if (told >= DTF_MAX(verdict->others, asked) ||
            !dtf_cond_wait_until(&verdict->changed, &verdict->lock, deadline))
            break;
    }
    pthread_mutex_unlock(&verdict->lock);
}

dtf_status dtf_verdict_await(dtf_client *chief, const char *name, dtf_ending *ending) {
    json_auto_t *body = dtf_verdict_request_write(&(dtf_verdict_request){name});
    for (;;) {
        json_auto_t *json = NULL;
        DTF_AUTO_MESSAGE dtf_verdict_reply *reply = NULL;
        DTF_TRY(dtf_client_poll(chief, "/v1/verdict", body, poll_seconds, &json));
        DTF_TRY_IN(dtf_verdict_reply_read(json, &reply), "the chief's verdict");
        if (!reply->ending)
            continue;
        *ending = (dtf_ending){.code = (int)reply->ending->code, .step = reply->ending->step};
        (void)snprintf(ending->checkpoint.chars, sizeof ending->checkpoint.chars, "%s", reply->ending->checkpoint);
        return DTF_OK;
    }
}
