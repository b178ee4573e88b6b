#include "session.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "common/exit.h"
#include "common/process.h"
#include "console.h"

// --- Signals

// Any stops the run with a checkpoint. Of those that can insist, the second cancels it, and the third waits for
// nothing.
static void interrupt(run_session *session, int number) {
    session->interruptions += dtf_signal_can_insist(number);
    if (!session->signal || session->signal == SIGPIPE) // closed output is often only a signal's effect
        session->signal = number;
    if (!session->client || session->interruptions > 2) {
        console_abandon();
        if (session->local)
            dtf_local_dismiss(session->local);
        _exit(DTF_EXIT_SIGNAL + session->signal);
    }
    if (session->local && number == SIGTERM)
        dtf_local_stop_restarting(session->local); // it may have gone to the whole group
    dtf_client_ask(session->client, session->watching_only        ? DTF_ASK_LEAVE
                                    : session->interruptions == 2 ? DTF_ASK_CANCEL
                                                                  : DTF_ASK_STOP);
}

void session_on_signal(void *context, int number) {
    run_session *session = context;
    pthread_mutex_lock(&session->lock);
    if (number == SIGUSR1 && session->client)
        dtf_client_ask(session->client, DTF_ASK_SAVE);
    else if (number != SIGUSR1 && (number != SIGPIPE || session->client))
        interrupt(session, number);
    pthread_mutex_unlock(&session->lock);
}

int session_signal(run_session *session) {
    pthread_mutex_lock(&session->lock);
    int number = session->signal;
    pthread_mutex_unlock(&session->lock);
    return number;
}

void session_connect(run_session *session, const char *master) {
    dtf_client *client = dtf_client_new(master, &session->credentials, session->options->timeout);
    pthread_mutex_lock(&session->lock);
    session->client = client;
    if (session->early_abort)
        dtf_client_abort(client, dtf_status_copy(session->early_abort));
    pthread_mutex_unlock(&session->lock);
}

void session_abort(run_session *session, dtf_status reason) {
    pthread_mutex_lock(&session->lock);
    if (session->client)
        dtf_client_abort(session->client, reason);
    else
        session->early_abort = dtf_status_first(session->early_abort, reason);
    pthread_mutex_unlock(&session->lock);
}

// --- Transfers

static dtf_status check_init_suffices(const run_session *session, const dtf_transfer *transfer) {
    const run_plan *plan = &session->plan;
    if (plan->action == DTF_ACTION_EVAL || plan->action == DTF_ACTION_PREDICT)
        return dtf_init_check_whole(plan->init, transfer);
    bool needs_half = plan->action == DTF_ACTION_TRAIN && !session->options->init_partly;
    return needs_half ? dtf_init_check_half(plan->init, transfer) : DTF_OK;
}

static dtf_status send_init(run_session *session, dtf_transfer *transfer) {
    const char *source = session->options->init ? "--init" : session->options->graph;
    DTF_TRY_IN(check_init_suffices(session, transfer), "%s", source);
    DTF_TRY_IN(dtf_init_send(session->plan.init, transfer), "%s", source);
    json_auto_t *notes = dtf_init_notes(session->plan.init, transfer, session->plan.action == DTF_ACTION_TRAIN);
    size_t index;
    json_t *note;
    json_array_foreach (notes, index, note)
        console_note("%s", json_string_value(note));
    return DTF_OK;
}

static dtf_status send_feeds(const run_plan *plan, dtf_transfer *transfer) {
    DTF_EACH (tensor, &transfer->tensors) {
        const dtf_tensor *value = NULL;
        DTF_EACH (feed, &plan->feeds)
            if (strcmp(feed->name, tensor->name) == 0)
                value = &feed->value;
        if (!value)
            return dtf_fail(DTF_FAILED, "the master asked for \"%s\", which is not fed", tensor->name);
        DTF_TRY(dtf_transfer_write(transfer, tensor, 0, dtf_spec_bytes(&value->spec), value->data));
    }
    return DTF_OK;
}

// All are read before any is printed, so that a transfer that is asked for again prints nothing twice.
static dtf_status print_fetches(const run_report *report, dtf_transfer *transfer) {
    size_t count = transfer->tensors.count;
    DTF_AUTO_FREE dtf_tensor *values = DTF_NEW_ARRAY(dtf_tensor, count);
    dtf_status status = DTF_OK;
    for (size_t i = 0; i < count && !status; i++)
        status = dtf_fetch(transfer, &transfer->tensors.items[i], &values[i]);
    for (size_t i = 0; i < count; i++) {
        if (!status)
            report_fetch(report, transfer->tensors.items[i].name, &values[i]);
        free(values[i].data);
    }
    return status;
}

static dtf_status write_export(run_session *session, dtf_transfer *transfer) {
    run_plan *plan = &session->plan;
    DTF_TRY_IN(plan->tf_export ? dtf_tf_export_write(plan->tf_export, transfer)
                               : dtf_export(transfer, plan->job, session->options->export, &plan->export),
               "--export");
    session->exported = true;
    return DTF_OK;
}

static void stop_if_unheard(run_session *session) {
    if (console_error())
        session_on_signal(session, SIGPIPE);
}

static dtf_status on_transfer(void *context, const dtf_transfer_event *request) {
    run_session *session = context;
    const run_plan *plan = &session->plan;
    DTF_CLEANUP(dtf_transfer_close) dtf_transfer transfer;
    DTF_TRY(dtf_transfer_open(session->client, dtf_json_string_at(plan->submission, "run"), request, &transfer));
    if (transfer.purpose == DTF_TRANSFER_INIT && plan->init)
        return send_init(session, &transfer);
    if (transfer.purpose == DTF_TRANSFER_FEED)
        return send_feeds(plan, &transfer);
    if (transfer.purpose == DTF_TRANSFER_EXPORT && session->options->export)
        return write_export(session, &transfer);
    if (transfer.purpose == DTF_TRANSFER_PREDICT && plan->predictions)
        return dtf_context(dtf_predictions_add(plan->predictions, &transfer), "--output");
    if (transfer.purpose != DTF_TRANSFER_FETCH)
        return dtf_fail(DTF_FAILED, "the master asked for a transfer (\"%s\") that this run lacks",
                        dtf_transfer_names[transfer.purpose]);
    DTF_TRY(print_fetches(&session->report, &transfer));
    stop_if_unheard(session);
    return DTF_OK;
}

// --- Runs

// A run is worth more than its curves, so it goes on without them.
static void write_to_board(run_session *session, json_t *event) {
    dtf_status status = session->board ? dtf_board_take(session->board, event) : DTF_OK;
    if (status)
        console_note("%s", status->message);
    dtf_status_free(status);
}

static dtf_status open_board(run_session *session, const json_t *run, bool late) {
    return dtf_context(
        dtf_board_open(session->options->logdir, dtf_json_string_at(run, "action"), late, &session->board), "--logdir");
}

// The graph's own event may be long gone. If the run has not been placed yet, it is still to come.
static dtf_status on_summary(void *context, const json_t *summary, const json_t *placement) {
    run_session *session = context;
    if (!session->board)
        DTF_TRY(open_board(session, summary, true));
    json_auto_t *graph = placement ? dtf_board_graph_event(placement) : NULL;
    if (graph)
        write_to_board(session, graph);
    return DTF_OK;
}

static void on_event(void *context, json_t *event) {
    run_session *session = context;
    write_to_board(session, event);
    report_event(&session->report, event);
    tracing_take_event(&session->tracing, event);
    stop_if_unheard(session);
}

dtf_status session_run(run_session *session, dtf_run_result *end) {
    if (session->options->logdir && !session->options->detach && !session->board)
        DTF_TRY(open_board(session, session->plan.submission, false));
    dtf_run_observer observer = {.on_event = on_event, .on_transfer = on_transfer, .context = session};
    DTF_TRY(tracing_begin(&session->tracing, session->options, session->plan.submission));
    dtf_status status = dtf_client_run(session->client, session->plan.submission, &observer, end);
    DTF_TRY(dtf_status_first(status, tracing_end(&session->tracing, session->report.started)));
    if (session->plan.predictions && end->outcome == DTF_RUN_DONE)
        console_note("wrote %" PRId64 " predictions to %s", dtf_predictions_written(session->plan.predictions),
                     session->options->output);
    return DTF_OK;
}

dtf_status session_attach(run_session *session, const char *run, dtf_run_result *end) {
    dtf_run_observer observer = {
        .on_event = on_event, .on_summary = session->options->logdir ? on_summary : NULL, .context = session};
    return dtf_client_attach(session->client, run, &observer, end);
}

static int conclude_outcome(run_session *session, const dtf_run_result *end) {
    int signal = session_signal(session);
    if (end->outcome == DTF_RUN_DONE) {
        report_done(&session->report, end->step);
        return 0;
    }
    if (end->outcome == DTF_RUN_LEFT && session->options->detach)
        return 0;
    if (end->outcome == DTF_RUN_LEFT)
        console_note("the run goes on; --cancel ends it");
    else if (signal != SIGPIPE)
        console_note("the run was %s at step %" PRId64 "%s", end->outcome == DTF_RUN_STOPPED ? "stopped" : "cancelled",
                     end->step, signal ? "" : ", by another client");
    return signal ? DTF_EXIT_SIGNAL + signal : DTF_EXIT_FAILED;
}

static int conclude(run_session *session, dtf_status status, const dtf_run_result *end) {
    console_settle();
    int signal = session_signal(session), code;
    if (status) {
        bool interrupted = signal && (status->code == DTF_CANCELLED || status->code == DTF_UNAVAILABLE);
        code = dtf_finish(PROGRAM, status);
        return interrupted ? DTF_EXIT_SIGNAL + signal : code;
    }
    code = conclude_outcome(session, end);
    errno = console_error();
    if (errno == EPIPE)
        return code ? code : DTF_EXIT_SIGNAL + SIGPIPE;
    if (!errno || (signal == SIGHUP && errno == EIO && code)) // the terminal has closed
        return code;
    return dtf_finish(PROGRAM, dtf_fail_errno(DTF_FAILED, "cannot write to standard output"));
}

int session_conclude(run_session *session, dtf_status status, const dtf_run_result *end) {
    int code = conclude(session, status, end);
    if (code && session->exported)
        console_note("the export was written all the same, and is whole: %s", session->options->export);
    return code;
}

void session_close(run_session *session) {
    pthread_mutex_lock(&session->lock);
    dtf_local *local = session->local;
    dtf_client *client = session->client;
    session->local = NULL;
    session->client = NULL;
    pthread_mutex_unlock(&session->lock);
    dtf_board_close(session->board);
    session->board = NULL;
    dtf_local_stop(local);
    dtf_status_free(session->early_abort);
    session->early_abort = DTF_OK;
    dtf_client_free(client);
    dtf_service_free(session->service);
    session->service = NULL;
    dtf_cluster_free(&session->cluster);
    session->cluster = (dtf_cluster){0};
}
