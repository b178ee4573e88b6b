// Runs whose master has fallen silent: a detached one is offered to the master's successor, and any is dropped in the
// end. One thread does both.
#include "worker/state.h"

#include <malloc.h>
#include <string.h>

#include "base/clock.h"
#include "protocol/runs.h"
#include "protocol/submission.h"

static const double LOOK_SECONDS = 1, EAGER_LOOK_SECONDS = 0.2;

// A master that has died is missed at once, and one whose host has, after a silence.
static const double LONG_SILENCE_SECONDS = 15, OFFER_SECONDS = 5;

// The static functions need the worker's lock.

static bool master_is_connected(const dtf_task_run *run) {
    return run->caller && dtf_caller_is_connected(run->caller);
}

// A master that is only paused keeps its runs.
static bool has_expired(const dtf_task_run *run) {
    double silence = dtf_now() - run->last_heard;
    return run->worker->stopping ||
           (silence > run->lease && (!master_is_connected(run) || silence > DTF_LONGEST_PAUSE_SECONDS));
}

static bool wants_adoption(const dtf_task_run *run) {
    double silence = dtf_now() - run->last_heard;
    return run->submission && dtf_now() >= run->next_offer &&
           silence > (master_is_connected(run) ? LONG_SILENCE_SECONDS : EAGER_LOOK_SECONDS);
}

static dtf_task_run *hold_first(const dtf_worker *worker, bool (*test)(const dtf_task_run *)) {
    DTF_EACH (run, &worker->runs) {
        if (test(*run)) {
            (*run)->references++;
            return *run;
        }
    }
    return NULL;
}

static bool has_detached_run(const dtf_worker *worker) {
    DTF_EACH (run, &worker->runs)
        if ((*run)->submission)
            return true;
    return false;
}

// NULL if it fails.
static json_t *call_master(dtf_http_set *calls, const char *master, const char *method, const json_t *body) {
    dtf_http_completion answer = {0};
    dtf_http_start(calls, 0, &(dtf_http_request){master, method, "/v1/runs", body, OFFER_SECONDS});
    dtf_http_next(calls, dtf_now() + OFFER_SECONDS, &answer);
    dtf_http_cancel_all(calls);
    if (answer.status)
        json_decrefp(&answer.reply);
    dtf_status_free(answer.status);
    return answer.reply;
}

// The graph may be large, so it goes only to a master that is there and lacks the run.
static bool lacks_run(dtf_http_set *calls, const char *master, const char *id) {
    json_auto_t *reply = call_master(calls, master, "GET", NULL);
    DTF_AUTO_MESSAGE dtf_run_list *list = NULL;
    if (reply)
        dtf_status_free(dtf_run_list_read(reply, &list));
    if (list)
        DTF_EACH (listed, &list->runs)
            if (strcmp(listed->run, id) == 0)
                return false;
    return list;
}

// As the client would, had it stayed. It comes again soon, as this master too may die. Gives up the lock meanwhile.
static void offer(dtf_worker *worker, dtf_task_run *run) {
    DTF_AUTO_FREE char *master = dtf_strdup(run->master);
    DTF_AUTO_FREE char *text = dtf_strdup(run->submission);
    dtf_http_set *calls = worker->offers = dtf_http_set_new(worker->credentials);
    pthread_mutex_unlock(&worker->lock);
    json_auto_t *body = lacks_run(calls, master, run->id) ? json_loads(text, 0, NULL) : NULL;
    if (body)
        json_decref(call_master(calls, master, "POST", body));
    pthread_mutex_lock(&worker->lock);
    worker->offers = NULL;
    dtf_http_set_free(calls); // or the master would hold an idle connection from every task for good
    run->next_offer = dtf_now() + EAGER_LOOK_SECONDS;
}

// Returns false if there was nothing to do.
static bool tend_one(dtf_worker *worker) {
    dtf_task_run *expired = hold_first(worker, has_expired);
    dtf_task_run *run = expired ? expired : hold_first(worker, wants_adoption);
    bool trims = worker->has_freed_a_run && !worker->stopping;
    if (!run && !trims)
        return false;
    worker->has_freed_a_run = false;
    if (run && !expired)
        offer(worker, run);
    pthread_mutex_unlock(&worker->lock);
    if (expired)
        dtf_task_run_drop(run);
    if (run)
        dtf_task_run_release(run);
    if (trims)
        malloc_trim(0); // glibc keeps what many small blocks have left
    pthread_mutex_lock(&worker->lock);
    return true;
}

void *dtf_worker_tend_leases(void *context) {
    dtf_worker *worker = context;
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || worker->runs.count) {
        if (tend_one(worker))
            continue;
        double due = dtf_now() + (has_detached_run(worker) ? EAGER_LOOK_SECONDS : LOOK_SECONDS);
        while (!worker->stopping && dtf_cond_wait_until(&worker->changed, &worker->lock, due))
            continue;
    }
    pthread_mutex_unlock(&worker->lock);
    return NULL;
}
