// A run's life on a task, from the master's first call until it is dropped, and its claims on containers.
#include "worker/state.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

static dtf_task_run **place_of(const dtf_worker *worker, const char *id) {
    DTF_EACH (run, &worker->runs)
        if (strcmp((*run)->id, id) == 0)
            return run;
    return NULL;
}

static dtf_task_run *new_run(dtf_worker *worker, const char *id) {
    dtf_task_run *run = DTF_NEW(dtf_task_run);
    run->worker = worker;
    run->id = dtf_strdup(id);
    run->references = 1;
    run->counter = dtf_container_new("");
    DTF_PUSH(&run->containers, run->counter);
    dtf_outbox_init(&run->outbox);
    dtf_recorders_init(&run->recorders, worker->loop);
    pthread_mutex_init(&run->tapes_lock, NULL);
    pthread_mutex_init(&run->work, NULL);
    pthread_mutex_init(&run->control, NULL);
    return run;
}

void dtf_worker_remember_end(dtf_worker *worker, const char *id, const dtf_drop_request *drop) {
    if (drop->reason == DTF_DROP_UNUSED)
        return;
    pthread_mutex_lock(&worker->lock);
    dtf_ended_run *oldest = &worker->ended[worker->ended_count++ % DTF_ENDED_RUNS_KEPT];
    free(oldest->id);
    dtf_message_free(oldest->drop);
    *oldest = (dtf_ended_run){dtf_strdup(id), dtf_message_copy(&dtf_drop_request_type, drop)};
    pthread_mutex_unlock(&worker->lock);
}

dtf_end_event *dtf_worker_recall_end(dtf_worker *worker, const char *id) {
    dtf_end_event *end = NULL;
    pthread_mutex_lock(&worker->lock);
    for (const dtf_ended_run *run = worker->ended; run < worker->ended + DTF_ENDED_RUNS_KEPT && run->id; run++)
        if (!end && strcmp(run->id, id) == 0)
            end = dtf_message_copy(&dtf_end_event_type, run->drop->end);
    pthread_mutex_unlock(&worker->lock);
    return end;
}

// A client whose master died at the very end submits its run again, to be told of that end.
static bool is_over(const dtf_worker *worker, const char *id, bool detached) {
    for (const dtf_ended_run *run = worker->ended; run < worker->ended + DTF_ENDED_RUNS_KEPT && run->id; run++)
        if (strcmp(run->id, id) == 0 && (detached || run->drop->reason == DTF_DROP_CANCELLED))
            return true;
    return false;
}

dtf_status dtf_task_run_open(dtf_worker *worker, const char *id, const dtf_open_request *request, bool *ended) {
    pthread_mutex_lock(&worker->lock);
    *ended = is_over(worker, id, request->submission);
    if (!place_of(worker, id) && !worker->stopping && !worker->leaving && !*ended)
        DTF_PUSH(&worker->runs, new_run(worker, id));
    dtf_task_run **run = place_of(worker, id);
    if (run) {
        // An earlier master's would swallow the news of this one's calls, which can overtake its first poll.
        dtf_outbox_dismiss_poll(&(*run)->outbox);
        free((*run)->master);
        free((*run)->submission);
        (*run)->master = dtf_strdup(request->master);
        (*run)->submission = request->submission ? dtf_strdup(request->submission) : NULL;
        (*run)->lease = request->lease;
        (*run)->last_heard = dtf_now();
    }
    pthread_mutex_unlock(&worker->lock);
    return run || *ended ? DTF_OK : dtf_fail(DTF_UNAVAILABLE, "%s is shutting down", worker->name);
}

void dtf_task_run_follow_caller(dtf_task_run *run, const dtf_request *request) {
    dtf_caller *caller = dtf_caller_hold(request);
    pthread_mutex_lock(&run->worker->lock);
    dtf_caller *earlier = run->caller;
    run->caller = caller;
    pthread_mutex_unlock(&run->worker->lock);
    dtf_caller_release(earlier);
}

static dtf_status unknown_run(const dtf_worker *worker, const char *id) {
    return dtf_fail(DTF_NOT_FOUND, "%s has no run %s", worker->name, id);
}

dtf_status dtf_task_run_find(dtf_worker *worker, const char *id, dtf_task_run **run) {
    pthread_mutex_lock(&worker->lock);
    dtf_task_run **place = place_of(worker, id);
    *run = place ? *place : NULL;
    if (*run) {
        (*run)->references++;
        (*run)->last_heard = dtf_now();
    }
    pthread_mutex_unlock(&worker->lock);
    return *run ? DTF_OK : unknown_run(worker, id);
}

dtf_status dtf_task_run_check_alive(const dtf_task_run *run) {
    return run->dropped ? unknown_run(run->worker, run->id) : DTF_OK;
}

dtf_status dtf_task_run_check_generation(const dtf_task_run *run, int64_t asked) {
    DTF_TRY(dtf_task_run_check_alive(run));
    if (asked == run->generation && run->executor)
        return DTF_OK;
    return dtf_fail(DTF_CANCELLED, "%s is at generation %" PRId64 " of run %s, not %" PRId64, run->worker->name,
                    run->generation, run->id, asked);
}

void dtf_task_run_release(dtf_task_run *run) {
    pthread_mutex_lock(&run->worker->lock);
    bool last = --run->references == 0;
    run->worker->has_freed_a_run |= last;
    pthread_mutex_unlock(&run->worker->lock);
    if (!last)
        return;
    DTF_EACH (claim, &run->claims)
        free(claim->container);
    dtf_outbox_destroy(&run->outbox);
    dtf_recorders_destroy(&run->recorders);
    pthread_mutex_destroy(&run->tapes_lock);
    free(run->tapes.items);
    pthread_mutex_destroy(&run->work);
    pthread_mutex_destroy(&run->control);
    dtf_message_free(run->registration);
    dtf_message_free(run->notes);
    dtf_caller_release(run->caller);
    free(run->submission);
    free(run->claims.items);
    free(run->containers.items);
    free(run->stored.items);
    free(run->splits.items);
    free(run->unfinished.items);
    free(run->id);
    free(run->master);
    free(run);
}

static bool is_ready(const dtf_stored_tensor *tensor, void *context) {
    (void)context;
    return tensor->ready;
}

// What a run made in a named container and never gave a value goes with the last user, as does an empty container.
static void leave_container(dtf_worker *worker, dtf_container *container) {
    if (--container->users)
        return;
    dtf_container_filter(container, is_ready, NULL);
    DTF_EACH (each, &worker->containers) {
        if (*each == container && container->tensors.count == 0) {
            *each = worker->containers.items[--worker->containers.count];
            dtf_container_free(container);
            return;
        }
    }
}

void dtf_task_run_drop(dtf_task_run *run) {
    dtf_worker *worker = run->worker;
    run->dropped = true;
    dtf_outbox_close(&run->outbox);
    dtf_tapes_drop(run);
    pthread_mutex_lock(&run->work);
    dtf_task_run_finish_saving(run);
    pthread_mutex_lock(&run->control);
    dtf_executor_free(run->executor);
    run->executor = NULL;
    run->counter = NULL;
    run->stored.count = 0;
    pthread_mutex_unlock(&run->control);
    DTF_EACH (split, &run->splits)
        dtf_open_split_free(*split);
    run->splits.count = 0;

    pthread_mutex_lock(&worker->lock);
    dtf_container *own = run->containers.count ? run->containers.items[0] : NULL;
    for (size_t i = 1; i < run->containers.count; i++)
        leave_container(worker, run->containers.items[i]);
    run->containers.count = 0;
    dtf_task_run **place = place_of(worker, run->id);
    if (place && *place == run) {
        *place = worker->runs.items[--worker->runs.count];
        dtf_task_run_retire_totals(run);
        run->references--;
    }
    pthread_cond_broadcast(&worker->changed);
    pthread_mutex_unlock(&worker->lock);
    dtf_container_free(own);
    pthread_mutex_unlock(&run->work);
}

dtf_container *dtf_task_run_container(const dtf_task_run *run, const char *name) {
    DTF_EACH (container, &run->containers)
        if (strcmp((*container)->name, name) == 0)
            return *container;
    return NULL;
}

// One run at a time sets a container up. Any number train it in async, or else one in sync.
static bool claims_conflict(dtf_claim_kind a, dtf_claim_kind b) {
    if (a == DTF_CLAIM_SETUP || b == DTF_CLAIM_SETUP)
        return a == b;
    return a == DTF_CLAIM_SYNC || b == DTF_CLAIM_SYNC;
}

static const dtf_task_run *find_rival(const dtf_task_run *run, const char *container, dtf_claim_kind kind) {
    DTF_EACH (other, &run->worker->runs)
        DTF_EACH (claim, &(*other)->claims)
            if (*other != run && strcmp(claim->container, container) == 0 && claims_conflict(claim->kind, kind))
                return *other;
    return NULL;
}

static void release_claim(dtf_task_run *run, const char *container, dtf_claim_kind kind) {
    DTF_EACH (claim, &run->claims) {
        if (strcmp(claim->container, container) == 0 && claim->kind == kind) {
            free(claim->container);
            *claim = run->claims.items[--run->claims.count];
            return;
        }
    }
}

dtf_status dtf_call_claim(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_claim_request *claim = message;
    pthread_mutex_lock(&run->worker->lock);
    release_claim(run, claim->container, claim->kind);
    const dtf_task_run *rival = claim->release ? NULL : find_rival(run, claim->container, claim->kind);
    if (!claim->release && !rival)
        DTF_PUSH(&run->claims, (dtf_claim){dtf_strdup(claim->container), claim->kind});
    *reply = dtf_claim_reply_write(&(dtf_claim_reply){rival ? rival->id : NULL});
    pthread_mutex_unlock(&run->worker->lock);
    return DTF_OK;
}
