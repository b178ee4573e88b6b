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

enum { RUN_ID_LENGTH = 8 };

static const double retry_pause = 0.05;
static const double longest_poll = 2;
static const double signal_seconds = 5;

typedef struct {
    dtf_client *client;
    const dtf_run_observer *observer;
    json_t *submission; // NULL when attached
    char *path;         // of the run
    int64_t next_event;
    bool started, ended;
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

static bool send_signal(following *run, const char *action) {
    json_auto_t *body = json_pack("{s:s}", "action", action);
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
            cancel_sent_to = send_signal(run, "cancel") ? submission : 0;
            owing = true;
        } else if (stop && !cancel && stop_sent_to < submission) {
            stop_sent_to = send_signal(run, "stop") ? submission : 0;
            owing = true;
        } else if (save_owed && submission > 0) {
            save_owed = !send_signal(run, "save");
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

// A master that is leaving refuses runs, and its successor is waited for.
static dtf_status submit(following *run) {
    dtf_client *client = run->client;
    run->next_event = 0;
    set_busy_since(run, INFINITY);
    json_object_set_new(run->submission, "step", json_integer(run->end.step));
    for (double deadline = dtf_now() + client->timeout;; dtf_sleep(retry_pause)) {
        if (dtf_client_is_ending(client))
            return dtf_fail(DTF_CANCELLED,
                            run->started ? "stopped while the master was lost" : "stopped before the run");
        dtf_status status = dtf_client_call(client, "POST", "/v1/runs", run->submission, NULL);
        if (!status)
            break;
        if (status->code != DTF_UNAVAILABLE || dtf_now() >= deadline)
            return status;
        dtf_status_free(status);
    }
    json_object_set_new(run->submission, "resume", json_true());
    pthread_mutex_lock(&client->lock);
    run->submissions++;
    pthread_mutex_unlock(&client->lock);
    dtf_http_wake(client->keeper);
    return DTF_OK;
}

static dtf_status serve_transfer(following *run, json_t *request) {
    if (!run->submission || !run->observer->on_transfer)
        return DTF_OK;
    json_auto_t *body = json_pack("{s:I}", "request", (json_int_t)dtf_json_int_at(request, "request"));
    dtf_status status = run->observer->on_transfer(run->observer->context, request);
    if (status)
        json_object_set_new(body, "error", dtf_status_to_json(status));
    if (status && status->code != DTF_UNAVAILABLE && status->code != DTF_CANCELLED)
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

static dtf_status take_end(following *run, json_t *event) {
    const char *outcome = dtf_json_string_at(event, "outcome");
    if (strcmp(outcome, "done") == 0)
        return finish_with(run, DTF_RUN_DONE);
    if (strcmp(outcome, "stopped") == 0)
        return finish_with(run, DTF_RUN_STOPPED);
    if (strcmp(outcome, "cancelled") == 0)
        return finish_with(run, DTF_RUN_CANCELLED);
    if (strcmp(outcome, "abandoned") != 0)
        return dtf_status_from_json(json_object_get(event, "error"));
    if (dtf_client_is_ending(run->client))
        return finish_with(run, DTF_RUN_STOPPED);
    if (run->submission)
        return submit(run);
    return dtf_fail(DTF_UNAVAILABLE, "the master at %s was stopped at step %" PRId64 " of the run", run->client->master,
                    run->end.step);
}

static dtf_status take_event(following *run, json_t *event) {
    const char *kind = dtf_json_string_at(event, "event");
    if (json_object_get(event, "step"))
        run->end.step = dtf_json_int_at(event, "step");
    if (strcmp(kind, "_transfer") == 0)
        return serve_transfer(run, event);
    if (strcmp(kind, "_end") == 0)
        return take_end(run, event);
    // So that the next master does not start afresh, even if no task is left to tell it how far the run got.
    if (run->submission && strcmp(kind, "step") == 0)
        json_object_set(run->submission, "step", json_object_get(event, "step"));
    bool is_start = strcmp(kind, "start") == 0;
    if (run->observer->on_event && !(is_start && run->started))
        run->observer->on_event(run->observer->context, event);
    run->started |= is_start;
    return is_start && dtf_json_bool_at(run->submission, "detach") ? finish_with(run, DTF_RUN_LEFT) : DTF_OK;
}

static dtf_status poll_events(following *run) {
    double wait = poll_seconds(run->client);
    DTF_AUTO_FREE char *path = dtf_format("%s/events?after=%" PRId64 "&wait=%.3f", run->path, run->next_event, wait);
    json_auto_t *reply = NULL;
    set_busy_since(run, INFINITY);
    dtf_status status = dtf_client_request(run->client, "GET", path, NULL, wait, &reply);
    if (status && status->code == DTF_NOT_FOUND && run->submission) {
        dtf_status_free(status);
        return submit(run);
    }
    DTF_TRY(status);
    set_busy_since(run, dtf_now());
    run->next_event = dtf_json_int_at(reply, "next");
    size_t index;
    json_t *event;
    json_array_foreach (json_object_get(reply, "events"), index, event)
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

static dtf_status follow(dtf_client *client, const char *id, json_t *submission, const dtf_run_observer *observer,
                         dtf_run_result *end) {
    DTF_AUTO_FREE char *path = run_path(id);
    following run = {
        .client = client,
        .observer = observer,
        .submission = submission,
        .path = path,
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
    return status;
}

dtf_status dtf_client_run(dtf_client *client, json_t *submission, const dtf_run_observer *observer,
                          dtf_run_result *end) {
    char id[RUN_ID_LENGTH + 1];
    dtf_random_id(id, sizeof id);
    json_object_set_new(submission, "run", json_string(id));
    json_object_del(submission, "resume");
    json_object_del(submission, "step");
    return follow(client, id, submission, observer, end);
}

dtf_status dtf_client_attach(dtf_client *client, const char *run, const dtf_run_observer *observer,
                             dtf_run_result *end) {
    return follow(client, run, NULL, observer, end);
}

static dtf_status signal_run(dtf_client *client, const char *run, const char *action, json_t **summary) {
    DTF_AUTO_FREE char *folder = run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/signal", folder);
    json_auto_t *body = json_pack("{s:s}", "action", action);
    return dtf_client_call(client, "POST", path, body, summary);
}

dtf_status dtf_client_cancel(dtf_client *client, const char *run, dtf_run_result *end) {
    DTF_TRY(signal_run(client, run, "cancel", NULL));
    return dtf_client_attach(client, run, &(dtf_run_observer){0}, end);
}

dtf_status dtf_client_summarize(dtf_client *client, const char *run, json_t **summary, json_t **placement) {
    DTF_TRY(signal_run(client, run, "summarize", summary));
    DTF_AUTO_FREE char *folder = run_path(run);
    DTF_AUTO_FREE char *path = dtf_format("%s/placement", folder);
    dtf_status status = dtf_client_call(client, "GET", path, NULL, placement);
    if (status && status->code != DTF_NOT_FOUND)
        return status;
    dtf_status_free(status);
    return DTF_OK;
}
