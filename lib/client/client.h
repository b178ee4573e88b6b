// A client of a master: calls that wait for it, and following a run to its end through the loss of the master.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "net/token.h"
#include "protocol/events.h"

typedef struct dtf_client dtf_client;

// The credentials are borrowed. A master that does not answer is waited for, for `timeout` seconds.
dtf_client *dtf_client_new(const char *master, const dtf_credentials *credentials, double timeout);
void dtf_client_free(dtf_client *client);

// For DTF_CLEANUP.
void dtf_client_free_at(dtf_client **client);

// Tries until the master answers. DTF_CANCELLED if a stop was asked for first. `body` and `reply` may be NULL.
DTF_MUST_USE dtf_status dtf_client_call(dtf_client *client, const char *method, const char *path, const json_t *body,
                                        json_t **reply);

// The same for a POST that is answered within `wait` seconds. One that is not goes again on a new connection, since the
// master's host may have vanished and its name moved on.
DTF_MUST_USE dtf_status dtf_client_poll(dtf_client *client, const char *path, const json_t *body, double wait,
                                        json_t **reply);

typedef enum {
    DTF_ASK_SAVE,
    DTF_ASK_STOP,   // with a checkpoint
    DTF_ASK_CANCEL, // without one
    DTF_ASK_LEAVE,  // the client stops following, and the run goes on
} dtf_ask;

// From any thread, before or during a run. After any but a save, the client no longer waits for a missing master.
void dtf_client_ask(dtf_client *client, dtf_ask ask);

// From any thread: cancels the run, which then ends with `reason`.
void dtf_client_abort(dtf_client *client, dtf_status reason);

// The callbacks may be NULL. They run on the following thread, and may take long: the lease is kept meanwhile.
typedef struct {
    void (*on_event)(void *context, json_t *event); // all but transfers and the end; `start` comes once
    dtf_status (*on_transfer)(void *context, const dtf_transfer_event *request);
    void *context;
    // With this, an attached run adds histograms to its events. Before those of each master that has the run, it gets
    // the run's entry in the list of runs, and its placement, or NULL.
    dtf_status (*on_summary)(void *context, const json_t *summary, const json_t *placement);
} dtf_run_observer;

typedef enum {
    DTF_RUN_DONE,
    DTF_RUN_STOPPED,
    DTF_RUN_CANCELLED,
    DTF_RUN_LEFT, // it goes on without this client
} dtf_run_outcome;

typedef struct {
    dtf_run_outcome outcome;
    int64_t step;
} dtf_run_result;

// Gives the submission (the body of POST /v1/runs) a run id, and follows the run; a detached one only to its start.
// A run that fails gives its error.
DTF_MUST_USE dtf_status dtf_client_run(dtf_client *client, json_t *submission, const dtf_run_observer *observer,
                                       dtf_run_result *end);

// These two find any client's run through any master of its cluster, and follow it through restarts of its own.

// From the run's first event. Transfers are left to the client that submitted it.
DTF_MUST_USE dtf_status dtf_client_attach(dtf_client *client, const char *run, const dtf_run_observer *observer,
                                          dtf_run_result *end);

// Waits for the run's end. Of a run that has no master, the step is -1.
DTF_MUST_USE dtf_status dtf_client_cancel(dtf_client *client, const char *run, dtf_run_result *end);

// True once the run is being cancelled, so that a long transfer should end.
bool dtf_client_is_cancelling(dtf_client *client);
