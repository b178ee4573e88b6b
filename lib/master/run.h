// What a run's thread shares with the routes that clients call: its events, the signals to it, and how it stands.
#pragma once

#include <pthread.h>

#include "master/placement.h"
#include "net/http_client.h"
#include "net/route.h"
#include "protocol/events.h"
#include "protocol/runs.h"
#include "protocol/submission.h"

typedef enum {
    DTF_SIGNAL_SAVE = 1 << 0,
    DTF_SIGNAL_STOP = 1 << 1,      // save, then end
    DTF_SIGNAL_CANCEL = 1 << 2,    // end now
    DTF_SIGNAL_LEAVE = 1 << 3,     // save, then leave the run on the tasks for the next master
    DTF_SIGNAL_QUIT = 1 << 4,      // leave it there now
    DTF_SIGNAL_SUMMARIZE = 1 << 5, // from now on, as summaries.c does
    DTF_SIGNAL_EXPIRE = 1 << 6,    // with STOP, when the client has vanished
} dtf_run_signal;

enum { DTF_ENDING_SIGNALS = DTF_SIGNAL_STOP | DTF_SIGNAL_CANCEL | DTF_SIGNAL_LEAVE | DTF_SIGNAL_QUIT };

typedef struct dtf_run dtf_run;

// Takes the submission. The caller holds the run once.
dtf_run *dtf_run_new(dtf_submission *submission);
dtf_run *dtf_run_hold(dtf_run *run);
void dtf_run_release(dtf_run *run);

const dtf_submission *dtf_run_submission(const dtf_run *run);

// --- For routes

// A dtf_event_page: those after the first `after`, waiting up to `wait` seconds for one.
json_t *dtf_run_read_events(dtf_run *run, int64_t after, double wait);

// Lets the run tell whether a client that has fallen silent is only paused.
void dtf_run_follow_caller(dtf_run *run, const dtf_request *request);

void dtf_run_send_signal(dtf_run *run, unsigned signal);

// The client's answer to a transfer. Takes the status.
void dtf_run_send_reply(dtf_run *run, int64_t request, dtf_status status);

// It borrows from the run.
dtf_run_summary dtf_run_summarize(dtf_run *run);

// The summary, and "batch_size"; and by the kind of event, the "newest" and their "counts".
json_t *dtf_run_digest(dtf_run *run);

// Empty until the run has been placed.
dtf_kept_placement *dtf_run_placement(dtf_run *run);

dtf_run_state dtf_run_state_of(dtf_run *run);
bool dtf_run_has_ended(dtf_run *run);

// True if a client has yet to get some events, and may still come for them.
bool dtf_run_awaits_reader(dtf_run *run);

// Waits for the end, and then briefly for an attached client to read it.
void dtf_run_await_end(dtf_run *run, double deadline);

// --- For the run's thread

// Signals and replies wake `calls`, until this is called with NULL.
void dtf_run_wake_through(dtf_run *run, dtf_http_set *calls);

unsigned dtf_run_signals(dtf_run *run);
void dtf_run_clear_signal(dtf_run *run, dtf_run_signal signal);

// Until the run ends, its events are also written to the submission's logdir, if it has one.
DTF_MUST_USE dtf_status dtf_run_open_logdir(dtf_run *run);

// Takes the event.
void dtf_run_emit(dtf_run *run, json_t *event);
DTF_PRINTF(2) void dtf_run_note(dtf_run *run, const char *format, ...);

// Numbers and emits a transfer event. dtf_run_take_reply is true once the client has answered it.
void dtf_run_request(dtf_run *run, dtf_transfer_event *event);
bool dtf_run_take_reply(dtf_run *run, dtf_status *status);

// True while an attached client is far behind with the events.
bool dtf_run_client_lags(dtf_run *run);

// Seconds since a client last called.
double dtf_run_client_silence(dtf_run *run);

// True also for one that is paused, up to a limit.
bool dtf_run_client_is_connected(dtf_run *run);

// Has the run saved if its attached client has been silent for the time-out, and also stopped unless that is paused.
void dtf_run_mind_client(dtf_run *run);

// For a client that is alive, but too busy to read events.
void dtf_run_renew_lease(dtf_run *run);

void dtf_run_set_state(dtf_run *run, dtf_run_state state);
void dtf_run_set_steps(dtf_run *run, int64_t step, int64_t steps);

// Takes `compiled`, and frees the one before.
void dtf_run_set_compiled(dtf_run *run, dtf_compiled *compiled);

// Emits the last event. The error is borrowed.
void dtf_run_end(dtf_run *run, dtf_run_state outcome, int64_t step, dtf_status error);

// Last of all: frees what an ended run no longer needs. It waits for its client to read the end, or for
// DTF_SIGNAL_QUIT.
void dtf_run_retire(dtf_run *run);
