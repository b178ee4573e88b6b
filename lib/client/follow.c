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
#include "protocol/description.h"
#include "protocol/events.h"
#include "protocol/requests.h"
#include "protocol/runs.h"
#include "protocol/submission.h"

enum { RUN_ID_LENGTH = 8 };

static const double retry_pause = 0.05;
static const double longest_poll = 2;
static const double signal_seconds = 5;
static const double census_seconds = 2; // for which a master waits for tasks that are down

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
    bool started, exported, ended;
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
    // The master may find what made a value not finite.
    if (status && status->code != DTF_UNAVAILABLE && status->code != DTF_CANCELLED && status->code != DTF_NOT_FINITE)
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
    bool is_start = type == &dtf_start_event_type;
    if (is_start)
        json_object_del(json, "_origin");
    if (run->observer->on_event && !(is_start && run->started))
        run->observer->on_event(run->observer->context, json);
    run->started |= is_start;
    return is_start && run->submission && run->submission->detach ? finish_with(run, DTF_RUN_LEFT) : DTF_OK;
}

// A detached run's tasks remember its end, which its master may not have lived to tell. A message, or NULL.
static dtf_recall_reply *recall_end(const following *run) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(run->id);
    DTF_AUTO_FREE char *path = dtf_format("/v1/cluster/runs/%s/end", escaped);
    json_auto_t *json = NULL;
    dtf_recall_reply *reply = NULL;
    dtf_status status = dtf_client_request(run->client, "GET", path, NULL, census_seconds, &json);
    dtf_status_free(status ? status : dtf_recall_reply_read(json, &reply));
    return reply;
}

static dtf_status take_absence(following *run, dtf_status status) {
    if (run->submission) {
        dtf_status_free(status);
        return submit(run);
    }
    if (!run->incarnation && run->adopted_by == INFINITY) // it was never there
        return status;
    DTF_AUTO_MESSAGE dtf_recall_reply *recalled = recall_end(run);
    if (recalled && recalled->end) {
        dtf_status_free(status);
        run->end.step = recalled->end->step;
        return take_end(run, recalled->end);
    }
    status->code = DTF_UNAVAILABLE;
    return await_adoption(run, status);
}

static dtf_status poll_events(following *run) {
    double wait = poll_seconds(run->client);
    DTF_AUTO_FREE char *path = dtf_format("%s/events?after=%" PRId64 "&wait=%.3f", run->path, run->next_event, wait);
    json_auto_t *reply = NULL;
    set_busy_since(run, INFINITY);
    dtf_status status = dtf_client_request(run->client, "GET", path, NULL, wait, &reply);
    if (status)
        return status->code == DTF_NOT_FOUND ? take_absence(run, status) : status;
    DTF_AUTO_MESSAGE dtf_event_page *page = NULL;
    DTF_TRY_IN(dtf_event_page_read(reply, &page), "the master at %s", run->client->master);
    if (run->incarnation && strcmp(run->incarnation, page->incarnation) != 0) {
        forget_incarnation(run);
        return DTF_OK;
    }
    if (!run->incarnation) {
        run->incarnation = dtf_strdup(page->incarnation);
        run->adopted_by = INFINITY;
    }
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

static char *run_path(const char *id) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(id);
    return dtf_format("/v1/runs/%s", escaped);
}

static dtf_status follow(dtf_client *client, const char *id, dtf_submission *submission, bool is_orphan,
                         const dtf_run_observer *observer, dtf_run_result *end) {
    DTF_AUTO_FREE char *path = run_path(id);
    following run = {
        .client = client,
        .observer = observer,
        .submission = submission,
        .path = path,
        .id = id,
        .adopted_by = is_orphan ? dtf_now() + client->timeout : INFINITY,
        .submissions = submission ? 0 : 1,
        .busy_since = INFINITY,
    };
    pthread_t keeper;
    DTF_TRY(dtf_thread_start(&keeper, "dtf-keeper", keep, &run));
    dtf_status status = submission ? submit(&run) : DTF_OK;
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
    return follow(client, id, checked, false, observer, end);
}

dtf_status dtf_client_attach(dtf_client *client, const char *run, const dtf_run_observer *observer,
                             dtf_run_result *end) {
    DTF_AUTO_MESSAGE dtf_run_summary *found = NULL;
    DTF_TRY(dtf_client_find_run(client, run, &found));
    bool is_orphan = found && found->state == DTF_RUN_IS_ORPHANED;
    if (is_orphan && found->master)
        dtf_client_set_master(client, found->master);
    return follow(client, run, NULL, is_orphan, observer, end);
}

static dtf_status signal_run(dtf_client *client, const char *run, dtf_wish wish, json_t **summary) {
    DTF_AUTO_FREE char *folder = run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/signal", folder);
    json_auto_t *body = dtf_signal_request_write(&(dtf_signal_request){wish});
    return dtf_client_call(client, "POST", path, body, summary);
}

// The tasks drop it, and refuse it to any master that would take it over.
static bool cancel_orphan(dtf_client *client, const char *run) {
    DTF_AUTO_FREE char *escaped = dtf_http_escape(run);
    DTF_AUTO_FREE char *path = dtf_format("/v1/cluster/runs/%s/cancel", escaped);
    json_auto_t *json = NULL;
    DTF_AUTO_MESSAGE dtf_found_reply *reply = NULL;
    dtf_status status = dtf_client_call(client, "POST", path, NULL, &json);
    dtf_status_free(status ? status : dtf_found_reply_read(json, &reply));
    return reply && reply->found;
}

dtf_status dtf_client_cancel(dtf_client *client, const char *run, dtf_run_result *end) {
    dtf_status status = signal_run(client, run, DTF_WISH_CANCEL, NULL);
    if (!status)
        return follow(client, run, NULL, false, &(dtf_run_observer){0}, end);
    if (status->code != DTF_NOT_FOUND || !cancel_orphan(client, run))
        return status;
    dtf_status_free(status);
    *end = (dtf_run_result){DTF_RUN_CANCELLED, -1};
    return DTF_OK;
}

dtf_status dtf_client_summarize(dtf_client *client, const char *run, json_t **summary, json_t **placement) {
    DTF_TRY(signal_run(client, run, DTF_WISH_SUMMARIZE, summary));
    DTF_AUTO_FREE char *folder = run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/placement", folder);
    dtf_status status = dtf_client_call(client, "GET", path, NULL, placement);
    if (status && status->code != DTF_NOT_FOUND)
        return status;
    dtf_status_free(status);
    return DTF_OK;
}
