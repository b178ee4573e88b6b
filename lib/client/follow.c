// Following a run. The caller's thread reads events and does transfers. A second thread, the keeper, sends the signals
// and renews the lease, so that neither waits for a long transfer or a slow reader of the output.
#include "client/state.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/thread.h"
#include "client/run_calls.h"
#include "protocol/events.h"
#include "protocol/submission.h"

enum { RUN_ID_LENGTH = 8 };

static const double retry_pause = 0.05;
static const double longest_poll = 2;
static const double signal_seconds = 5;

typedef struct {
    dtf_client *client;
    const dtf_run_observer *observer;
    dtf_submission *submission; // with all that it has heard since; NULL when attached
    dtf_origin *origin;         // that one's
    char *path;                 // of the run
    const char *id;
    int64_t next_event;
    char *incarnation; // of the run whose events those are, or NULL
    double adopted_by; // when attached: until then a master that lacks the run may yet be given it
    bool is_known;     // when attached: the cluster has had the run, so it is not a mistyped id
    bool cancels;      // it follows only to see the run cancelled
    bool started, told_best, exported, ended;
    dtf_run_result end;
    dtf_status transfer_error; // the client's own, of which the master's is only an echo

    // Under the client's lock.
    int submissions;
    double busy_since; // INFINITY while a poll is open
    bool finished;
} following;

static double poll_seconds(const dtf_client *client) {
    return fmax(fmin(client->timeout / 4, longest_poll), retry_pause);
}

// --- The keeper

static bool keeper_post(following *run, const char *tail, const json_t *body) {
    dtf_client *client = run->client;
    DTF_AUTO_FREE char *path = dtf_format("%s/%s", run->path, tail);
    dtf_http_start(client->keeper, 0, &(dtf_http_request){client->master, "POST", path, body, signal_seconds});
    dtf_http_completion answer;
    while (!dtf_http_next(client->keeper, INFINITY, &answer)) {
        pthread_mutex_lock(&client->lock);
        bool finished = run->finished;
        pthread_mutex_unlock(&client->lock);
        if (finished) {
            dtf_http_cancel_all(client->keeper);
            return false;
        }
    }
    bool succeeded = !answer.status;
    dtf_status_free(answer.status);
    json_decref(answer.reply);
    return succeeded;
}

static bool send_signal(following *run, dtf_wish wish) {
    json_auto_t *body = dtf_signal_request_write(&(dtf_signal_request){wish});
    return keeper_post(run, "signal", body);
}

static void *keep(void *context) {
    following *run = context;
    dtf_client *client = run->client;
    int stop_sent_to = 0, cancel_sent_to = 0; // submissions, as each master must be told
    bool save_owed = false;
    for (double renewed = 0;;) {
        pthread_mutex_lock(&client->lock);
        bool finished = run->finished, stop = isfinite(client->stop_asked_at);
        bool cancel = isfinite(client->cancel_asked_at);
        bool renew = dtf_now() >= fmax(run->busy_since, renewed) + poll_seconds(client);
        int submission = run->submissions;
        save_owed |= client->save_wanted;
        client->save_wanted = false;
        pthread_mutex_unlock(&client->lock);
        if (finished)
            return NULL;

        bool owing = false;
        if (cancel && cancel_sent_to < submission) {
            cancel_sent_to = send_signal(run, DTF_WISH_CANCEL) ? submission : 0;
            owing = true;
        } else if (stop && !cancel && stop_sent_to < submission) {
            stop_sent_to = send_signal(run, DTF_WISH_STOP) ? submission : 0;
            owing = true;
        } else if (save_owed && submission > 0) {
            save_owed = !send_signal(run, DTF_WISH_SAVE);
            owing = true;
        } else if (renew) {
            keeper_post(run, "lease", NULL);
            renewed = dtf_now();
            continue;
        }
        dtf_http_completion none; // a call may have swallowed a wake, so after one the pause is short
        dtf_http_next(client->keeper, dtf_now() + (owing ? retry_pause : poll_seconds(client) / 2), &none);
    }
}

// --- Events

static void set_busy_since(following *run, double busy_since) {
    pthread_mutex_lock(&run->client->lock);
    run->busy_since = busy_since;
    pthread_mutex_unlock(&run->client->lock);
}

static void forget_incarnation(following *run) {
    free(run->incarnation);
    run->incarnation = NULL;
    run->next_event = 0;
}

// A master that is leaving refuses runs, and its successor is waited for.
static dtf_status submit(following *run) {
    dtf_client *client = run->client;
    forget_incarnation(run);
    set_busy_since(run, INFINITY);
    // So that the next master does not start afresh, even if no task is left to tell it how far the run got.
    run->submission->step = run->end.step;
    json_auto_t *body = dtf_submission_write(run->submission);
    for (double deadline = dtf_now() + client->timeout;; dtf_sleep(retry_pause)) {
        if (dtf_client_is_ending(client))
            return dtf_fail(DTF_CANCELLED,
                            run->started ? "stopped while the master was lost" : "stopped before the run");
        dtf_status status = dtf_client_call(client, "POST", "/v1/runs", body, NULL);
        if (!status)
            break;
        if (status->code != DTF_UNAVAILABLE || dtf_now() >= deadline)
            return status;
        dtf_status_free(status);
    }
    run->submission->resume = true;
    pthread_mutex_lock(&client->lock);
    run->submissions++;
    pthread_mutex_unlock(&client->lock);
    dtf_http_wake(client->keeper);
    return DTF_OK;
}

// A master asks again for whatever it has not heard to be done.
static dtf_status transfer_once(following *run, const dtf_transfer_event *request) {
    bool is_export = request->purpose == DTF_TRANSFER_EXPORT;
    if (is_export ? run->exported : request->parts && request->parts <= run->submission->parts_done)
        return DTF_OK;
    DTF_TRY(run->observer->on_transfer(run->observer->context, request));
    run->exported |= is_export;
    run->submission->parts_done = DTF_MAX(run->submission->parts_done, request->parts);
    return DTF_OK;
}

static dtf_status serve_transfer(following *run, const dtf_transfer_event *request) {
    if (!run->submission || !run->observer->on_transfer)
        return DTF_OK;
    dtf_status status = transfer_once(run, request);
    json_auto_t *body = dtf_transfer_reply_write(&(dtf_transfer_reply){request->request, status});
    // The master may find what made a value not finite, and knows the ways out for a full table.
    if (status && status->code != DTF_UNAVAILABLE && status->code != DTF_CANCELLED && status->code != DTF_NOT_FINITE &&
        status->code != DTF_FULL)
        run->transfer_error = dtf_status_first(run->transfer_error, status);
    else
        dtf_status_free(status);

    DTF_AUTO_FREE char *path = dtf_format("%s/reply", run->path);
    status = dtf_client_call(run->client, "POST", path, body, NULL);
    if (status && status->code == DTF_UNAVAILABLE)
        return status;
    dtf_status_free(status); // the run has moved on or has a new master, as the next poll tells
    return DTF_OK;
}

static dtf_status finish_with(following *run, dtf_run_outcome outcome) {
    run->end.outcome = outcome;
    run->ended = true;
    return DTF_OK;
}

// The run may come back under the next master, which its own client or its tasks give it to.
static dtf_status await_adoption(following *run, dtf_status status) {
    if (run->adopted_by == INFINITY)
        run->adopted_by = dtf_now() + run->client->timeout;
    if (dtf_now() >= run->adopted_by)
        return status;
    dtf_status_free(status);
    dtf_sleep(retry_pause);
    return dtf_client_is_ending(run->client) ? dtf_fail(DTF_CANCELLED, "stopped while the master was lost") : DTF_OK;
}

static dtf_status take_end(following *run, const dtf_end_event *end) {
    switch (end->outcome) {
    case DTF_RUN_IS_DONE:
        return finish_with(run, DTF_RUN_DONE);
    case DTF_RUN_IS_STOPPED:
        return finish_with(run, DTF_RUN_STOPPED);
    case DTF_RUN_IS_CANCELLED:
        return finish_with(run, DTF_RUN_CANCELLED);
    case DTF_RUN_IS_ABANDONED:
    case DTF_RUN_IS_EXPIRED:
        break;
    default:
        return end->error ? dtf_status_copy(end->error) : dtf_fail(DTF_FAILED, "the run failed");
    }
    if (dtf_client_is_ending(run->client) || (end->outcome == DTF_RUN_IS_EXPIRED && !run->submission))
        return finish_with(run, DTF_RUN_STOPPED);
    if (run->submission)
        return submit(run);
    run->next_event--; // to find this end again, for as long as that master is there
    return await_adoption(run, dtf_fail(DTF_UNAVAILABLE, "the master at %s was stopped at step %" PRId64 " of the run",
                                        run->client->master, run->end.step));
}

// What the next master must know, lest the user get anything twice, or from another model.
static void remember(following *run, const dtf_message_type *type, const void *event) {
    if (type == &dtf_eval_event_type)
        run->submission->evaluated_step = ((const dtf_eval_event *)event)->step;
    if (type == &dtf_start_event_type && !run->origin)
        run->submission->origin = run->origin =
            dtf_message_copy(&dtf_origin_type, ((const dtf_start_event *)event)->_origin);
}

static dtf_status take_event(following *run, json_t *json) {
    const dtf_message_type *type = NULL;
    DTF_AUTO_MESSAGE void *event = NULL;
    DTF_TRY_IN(dtf_event_read(json, &type, &event), "the master at %s", run->client->master);
    if (json_object_get(json, "step"))
        run->end.step = dtf_json_int_at(json, "step");
    if (type == &dtf_transfer_event_type)
        return serve_transfer(run, event);
    if (type == &dtf_end_event_type)
        return take_end(run, event);
    if (run->submission)
        remember(run, type, event);
    bool is_start = type == &dtf_start_event_type, is_best = type == &dtf_best_event_type;
    if (is_start)
        json_object_del(json, "_origin");
    if (run->observer->on_event && !(is_start && run->started) && !(is_best && run->told_best))
        run->observer->on_event(run->observer->context, json);
    run->started |= is_start;
    run->told_best |= is_best;
    return is_start && run->submission && run->submission->detach ? finish_with(run, DTF_RUN_LEFT) : DTF_OK;
}

static dtf_status take_absence(following *run, dtf_status status) {
    if (run->submission) {
        dtf_status_free(status);
        return submit(run);
    }
    if (run->cancels && dtf_client_cancel_on_tasks(run->client, run->id)) {
        dtf_status_free(status);
        run->end.step = -1;
        return finish_with(run, DTF_RUN_CANCELLED);
    }
    DTF_AUTO_MESSAGE dtf_recall_reply *recalled = dtf_client_recall_end(run->client, run->id);
    if (recalled && recalled->end) {
        dtf_status_free(status);
        run->end.step = recalled->end->step;
        return take_end(run, recalled->end);
    }
    if (!run->is_known || run->cancels)
        return status;
    forget_incarnation(run);
    status->code = DTF_UNAVAILABLE;
    return await_adoption(run, status);
}

static dtf_status take_failure(following *run, dtf_status status) {
    return status->code == DTF_NOT_FOUND ? take_absence(run, status) : status;
}

// What an attached client wants of a run dies with the master that it told, so each is told. That comes after its
// incarnation is known: if it goes to a later one, the next poll shows the change.
static dtf_status meet_master(following *run, const char *incarnation) {
    const dtf_run_observer *observer = run->observer;
    json_auto_t *summary = NULL, *placement = NULL;
    dtf_status status = DTF_OK;
    run->is_known = true;
    if (run->cancels || observer->on_summary)
        status = dtf_client_signal(run->client, run->id, run->cancels ? DTF_WISH_CANCEL : DTF_WISH_SUMMARIZE, &summary);
    if (status)
        return take_failure(run, status);
    if (observer->on_summary) {
        DTF_TRY(dtf_client_placement(run->client, run->id, &placement));
        DTF_TRY(observer->on_summary(observer->context, summary, placement));
    }
    run->incarnation = dtf_strdup(incarnation);
    run->adopted_by = INFINITY;
    return DTF_OK;
}

static dtf_status poll_events(following *run) {
    double wait = run->incarnation || run->submission ? poll_seconds(run->client) : 0;
    DTF_AUTO_FREE char *path = dtf_format("%s/events?after=%" PRId64 "&wait=%.3f", run->path, run->next_event, wait);
    json_auto_t *reply = NULL;
    set_busy_since(run, INFINITY);
    dtf_status status = dtf_client_request(run->client, "GET", path, NULL, wait, &reply);
    if (status)
        return take_failure(run, status);
    DTF_AUTO_MESSAGE dtf_event_page *page = NULL;
    DTF_TRY_IN(dtf_event_page_read(reply, &page), "the master at %s", run->client->master);
    if (run->incarnation && strcmp(run->incarnation, page->incarnation) != 0)
        forget_incarnation(run);
    else if (!run->incarnation)
        DTF_TRY(meet_master(run, page->incarnation));
    if (!run->incarnation)
        return DTF_OK;
    set_busy_since(run, dtf_now());
    run->next_event = page->next;
    size_t index;
    json_t *event;
    json_array_foreach (page->events, index, event)
        if (!run->ended)
            DTF_TRY(take_event(run, event));
    return DTF_OK;
}

// The most telling of the errors, if the run did not come to its own end.
static dtf_status explain(following *run, dtf_status status) {
    dtf_client *client = run->client;
    pthread_mutex_lock(&client->lock);
    bool left = isfinite(client->leave_asked_at), complete = run->ended && run->end.outcome == DTF_RUN_DONE;
    dtf_status aborted = complete ? DTF_OK : dtf_status_copy(client->abort_reason);
    pthread_mutex_unlock(&client->lock);
    if (left && status && status->code == DTF_CANCELLED) {
        dtf_status_free(status);
        status = finish_with(run, DTF_RUN_LEFT);
    }
    return dtf_status_first(run->transfer_error, dtf_status_first(aborted, status));
}

// Takes what is particular to the caller in `run`, and fills in the rest.
static dtf_status follow(following run, dtf_run_result *end) {
    dtf_client *client = run.client;
    DTF_AUTO_FREE char *path = run.path = dtf_run_path(run.id);
    run.adopted_by = run.busy_since = INFINITY;
    run.submissions = run.submission ? 0 : 1;
    pthread_t keeper;
    DTF_TRY(dtf_thread_start(&keeper, "dtf-keeper", keep, &run));
    dtf_status status = run.submission ? submit(&run) : DTF_OK;
    while (!status && !run.ended)
        status = poll_events(&run);
    pthread_mutex_lock(&client->lock);
    run.finished = true;
    pthread_mutex_unlock(&client->lock);
    dtf_http_wake(client->keeper);
    pthread_join(keeper, NULL);
    status = explain(&run, status);
    *end = run.end;
    dtf_message_free(run.origin);
    free(run.incarnation);
    return status;
}

dtf_status dtf_client_run(dtf_client *client, json_t *submission, const dtf_run_observer *observer,
                          dtf_run_result *end) {
    char id[RUN_ID_LENGTH + 1];
    dtf_random_id(id, sizeof id);
    json_object_set_new(submission, "run", json_string(id));
    DTF_AUTO_MESSAGE dtf_submission *checked = NULL;
    DTF_TRY(dtf_submission_parse(submission, &checked));
    return follow((following){.client = client, .id = id, .observer = observer, .submission = checked}, end);
}

// The run is looked up once: an orphan's master is the address where it will be adopted, so no answer goes stale.
static dtf_status follow_at_its_master(following run, dtf_run_result *end) {
    dtf_client *client = run.client;
    DTF_AUTO_MESSAGE dtf_run_summary *found = NULL;
    DTF_TRY(dtf_client_find_run(client, run.id, &found));
    run.is_known = found;
    // An orphan is cancelled on its tasks, since its master may never be back.
    if (!found || !found->master || (run.cancels && found->state == DTF_RUN_IS_ORPHANED))
        return follow(run, end);
    char *own = client->master;
    DTF_AUTO_FREE char *its_master = client->master = dtf_strdup(found->master);
    dtf_status status = follow(run, end);
    client->master = own;
    return status;
}

dtf_status dtf_client_attach(dtf_client *client, const char *run, const dtf_run_observer *observer,
                             dtf_run_result *end) {
    return follow_at_its_master((following){.client = client, .id = run, .observer = observer}, end);
}

dtf_status dtf_client_cancel(dtf_client *client, const char *run, dtf_run_result *end) {
    static const dtf_run_observer blind;
    return follow_at_its_master((following){.client = client, .id = run, .observer = &blind, .cancels = true}, end);
}
