// One invocation of dtf-run: its client, its own cluster if it has one, and what signals do to them.
#pragma once

#include <pthread.h>

#include "board/board.h"
#include "launch/local.h"
#include "launch/service.h"
#include "plan.h"
#include "report.h"
#include "tracing.h"

typedef struct {
    const run_options *options;
    run_plan plan; // zeroed without a graph
    run_report report;
    run_tracing tracing;
    dtf_board *board; // or NULL
    dtf_credentials credentials;
    bool exported;

    dtf_cluster cluster;  // of `service`
    dtf_service *service; // a task in this process, or NULL

    pthread_mutex_t lock; // for all below
    dtf_local *local;     // or NULL
    dtf_client *client;   // NULL while there is nothing to stop in good order
    bool watching_only;   // a signal leaves the run alone
    int signal;           // the first that asked for a stop; SIGPIPE if the output was closed
    int interruptions;
    dtf_status early_abort; // one that came before the client
} run_session;

// A dtf_signal_handler.
void session_on_signal(void *context, int number);

// The signal that asked for a stop, or 0.
int session_signal(run_session *session);

// Makes the session's client.
void session_connect(run_session *session, const char *master);

// From any thread: ends the run with this error.
void session_abort(run_session *session, dtf_status reason);

// Submits the plan, and prints its events but for `done`.
DTF_MUST_USE dtf_status session_run(run_session *session, dtf_run_result *end);
DTF_MUST_USE dtf_status session_attach(run_session *session, const char *run, dtf_run_result *end);

// Prints how a run ended, frees the status, and gives the exit code.
int session_conclude(run_session *session, dtf_status status, const dtf_run_result *end);

// Ends the session's own cluster too.
void session_close(run_session *session);
