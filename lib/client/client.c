#include "client/state.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/memory.h"
#include "base/text.h"

static const double retry_pause = 0.05;
static const double answer_seconds = 5; // a master that takes longer over a simple question is asked again
static const double cancel_seconds = 2; // how long a cancelled run's end is waited for

dtf_client *dtf_client_new(const char *master, const dtf_credentials *credentials, double timeout) {
    dtf_client *client = DTF_NEW(dtf_client);
    client->master = dtf_strdup(master);
    client->credentials = credentials;
    client->timeout = timeout;
    client->calls = dtf_http_set_new(credentials);
    client->keeper = dtf_http_set_new(credentials);
    pthread_mutex_init(&client->lock, NULL);
    client->stop_asked_at = client->cancel_asked_at = client->leave_asked_at = INFINITY;
    return client;
}

void dtf_client_free(dtf_client *client) {
    if (!client)
        return;
    dtf_http_set_free(client->calls);
    dtf_http_set_free(client->keeper);
    dtf_status_free(client->abort_reason);
    pthread_mutex_destroy(&client->lock);
    free(client->master);
    free(client);
}

void dtf_client_free_at(dtf_client **client) {
    dtf_client_free(*client);
}

void dtf_client_ask(dtf_client *client, dtf_ask ask) {
    pthread_mutex_lock(&client->lock);
    if (ask == DTF_ASK_SAVE) {
        client->save_wanted = true;
    } else {
        double *asked_at = ask == DTF_ASK_STOP     ? &client->stop_asked_at
                           : ask == DTF_ASK_CANCEL ? &client->cancel_asked_at
                                                   : &client->leave_asked_at;
        *asked_at = fmin(*asked_at, dtf_now());
    }
    pthread_mutex_unlock(&client->lock);
    dtf_http_wake(client->keeper);
    dtf_http_wake(client->calls);
}

void dtf_client_abort(dtf_client *client, dtf_status reason) {
    pthread_mutex_lock(&client->lock);
    client->abort_reason = dtf_status_first(client->abort_reason, reason);
    pthread_mutex_unlock(&client->lock);
    dtf_client_ask(client, DTF_ASK_CANCEL);
}

bool dtf_client_is_cancelling(dtf_client *client) {
    pthread_mutex_lock(&client->lock);
    bool cancelling = isfinite(client->cancel_asked_at);
    pthread_mutex_unlock(&client->lock);
    return cancelling;
}

bool dtf_client_is_ending(dtf_client *client) {
    pthread_mutex_lock(&client->lock);
    bool ending = isfinite(fmin(client->stop_asked_at, fmin(client->cancel_asked_at, client->leave_asked_at)));
    pthread_mutex_unlock(&client->lock);
    return ending;
}

// When the asks so far end the wait for an answer that was due at `due`.
static double patience(dtf_client *client, double due) {
    pthread_mutex_lock(&client->lock);
    double deadline = fmin(fmax(client->stop_asked_at, due) + answer_seconds,
                           fmin(client->cancel_asked_at + cancel_seconds, client->leave_asked_at));
    pthread_mutex_unlock(&client->lock);
    return deadline;
}

static dtf_http_completion try_once(dtf_client *client, const dtf_http_request *request, double wait) {
    double due = dtf_now() + wait;
    dtf_http_completion answer;
    dtf_http_start(client->calls, 0, request);
    while (dtf_now() < patience(client, due))
        if (dtf_http_next(client->calls, patience(client, due), &answer))
            return answer;
    dtf_http_cancel_all(client->calls);
    return (dtf_http_completion){.status = dtf_fail(DTF_UNAVAILABLE, "%s did not answer", client->master)};
}

static dtf_status keep_trying(dtf_client *client, const char *method, const char *path, const json_t *body, double wait,
                              bool is_simple, json_t **reply) {
    double deadline = dtf_now() + client->timeout;
    for (bool first = true;; first = false) {
        double left = fmax(deadline - dtf_now(), 1);
        double allowed = is_simple ? fmin(left, answer_seconds) : fmax(left, answer_seconds);
        dtf_http_request request = {client->master, method, path, body, wait + allowed};
        dtf_http_completion answer = try_once(client, &request, wait);
        if (reply)
            *reply = answer.reply;
        else
            json_decref(answer.reply);
        if (!answer.status || answer.reached || answer.status->code != DTF_UNAVAILABLE)
            return answer.status;
        if (dtf_client_is_ending(client)) {
            answer.status->code = DTF_CANCELLED;
            return dtf_context(answer.status, "stopped without word from the master");
        }
        if (first && wait > 0) // the master was there until this long poll broke
            deadline = fmin(deadline + wait, dtf_now() + client->timeout);
        if (dtf_now() >= deadline)
            return dtf_context(answer.status, "waited %s for the master", dtf_duration_text(client->timeout).chars);
        dtf_status_free(answer.status);
        dtf_sleep(retry_pause);
    }
}

dtf_status dtf_client_request(dtf_client *client, const char *method, const char *path, const json_t *body, double wait,
                              json_t **reply) {
    return keep_trying(client, method, path, body, wait, strcmp(method, "GET") == 0, reply);
}

dtf_status dtf_client_poll(dtf_client *client, const char *path, const json_t *body, double wait, json_t **reply) {
    return keep_trying(client, "POST", path, body, wait, true, reply);
}

dtf_status dtf_client_call(dtf_client *client, const char *method, const char *path, const json_t *body,
                           json_t **reply) {
    return dtf_client_request(client, method, path, body, 0, reply);
}
