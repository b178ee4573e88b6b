#include "master/run.h"

#include <malloc.h>
#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/json.h"
#include "board/board.h"

enum { EVENTS_KEPT = 1000, EVENTS_UNREAD = 20000, EVENTS_A_REPLY = 2000 };

static const double LINGER_SECONDS = 1, LONGEST_WAIT_SECONDS = 30;

struct dtf_run {
    atomic_int holders;
    dtf_submission *submission;
    char incarnation[13];
    int64_t batch_size;
    atomic_uint signals;
    dtf_board *board; // the run's thread's, or NULL

    pthread_mutex_t lock;
    pthread_cond_t changed;
    dtf_http_set *calls;

    DTF_VEC(json_t *) events; // each an object, or its text
    int64_t dropped;          // how many came before `events`
    int64_t delivered;        // how many have been sent to a client
    json_t *start;            // outlives its place in `events`, for a client that attaches late
    int64_t start_number;
    json_t *newest, *counts; // by the kind of event
    int readers;
    double last_heard;
    dtf_caller *client;       // a connection of its, or NULL
    double saved_for_silence; // the `last_heard` after which a checkpoint has been asked for

    int64_t request; // the newest transfer's number
    bool replied;
    dtf_status reply;

    dtf_run_state state;
    const char *mode;
    int64_t step, steps;

    dtf_kept_placement placement; // with a lock of its own, since describing a big program is slow
};

dtf_run *dtf_run_new(dtf_submission *submission) {
    dtf_run *run = DTF_NEW(dtf_run);
    atomic_init(&run->holders, 1);
    atomic_init(&run->signals, submission->summarize ? DTF_SIGNAL_SUMMARIZE : 0);
    run->submission = submission;
    dtf_random_id(run->incarnation, sizeof run->incarnation);
    dtf_json_to_int(json_object_get(json_object_get(submission->graph, "train"), "batch_size"), &run->batch_size);
    pthread_mutex_init(&run->lock, NULL);
    dtf_kept_placement_init(&run->placement);
    dtf_cond_init(&run->changed);
    run->last_heard = dtf_now();
    run->mode = "";
    run->newest = json_object();
    run->counts = json_object();
    return run;
}

dtf_run *dtf_run_hold(dtf_run *run) {
    atomic_fetch_add(&run->holders, 1);
    return run;
}

void dtf_run_release(dtf_run *run) {
    if (!run || atomic_fetch_sub(&run->holders, 1) > 1)
        return;
    DTF_EACH (event, &run->events)
        json_decref(*event);
    free(run->events.items);
    json_decref(run->start);
    json_decref(run->newest);
    json_decref(run->counts);
    dtf_status_free(run->reply);
    dtf_caller_release(run->client);
    dtf_message_free(run->submission);
    pthread_cond_destroy(&run->changed);
    dtf_kept_placement_destroy(&run->placement);
    pthread_mutex_destroy(&run->lock);
    free(run);
}

const dtf_submission *dtf_run_submission(const dtf_run *run) {
    return run->submission;
}

// --- Events. The static functions need the lock.

static int64_t event_count(const dtf_run *run) {
    return run->dropped + (int64_t)run->events.count;
}

static bool has_ended(const dtf_run *run) {
    return dtf_run_state_is_final(run->state);
}

static bool is_kind(const json_t *event, const char *kind) {
    return strcmp(dtf_json_string_at(event, "event"), kind) == 0;
}

// Keeps what an attached client has yet to get, and the last reply, which may be lost on its way.
static void drop_old_events(dtf_run *run, int64_t kept) {
    int64_t first = (run->submission->detach ? event_count(run) : run->delivered) - kept;
    int64_t count = first - run->dropped;
    if (count < EVENTS_KEPT)
        return;
    for (int64_t i = 0; i < count; i++)
        json_decref(run->events.items[i]);
    run->events.count -= (size_t)count;
    memmove(run->events.items, run->events.items + count, run->events.count * sizeof(json_t *));
    run->dropped = first;
}

// A step is kept as its text, which takes an eighth of the memory, and shares nothing with the thread that made it.
static json_t *packed(json_t *event) {
    DTF_AUTO_FREE char *text = is_kind(event, "step") ? json_dumps(event, JSON_COMPACT) : NULL;
    json_t *string = text ? json_string_nocheck(text) : NULL;
    if (string)
        json_decref(event);
    return string ? string : event;
}

static json_t *unpacked(json_t *kept) {
    return json_is_string(kept) ? json_loads(json_string_value(kept), 0, NULL) : json_incref(kept);
}

static void append_event(dtf_run *run, json_t *event) {
    const char *kind = dtf_json_string_at(event, "event");
    if (kind[0] != '_') {
        json_object_set(run->newest, kind, event);
        json_object_set_new(run->counts, kind, json_integer(dtf_json_int_at(run->counts, kind) + 1));
    }
    if (is_kind(event, "start")) {
        run->start = json_incref(event);
        run->start_number = event_count(run);
    }
    DTF_PUSH(&run->events, packed(event));
    drop_old_events(run, EVENTS_A_REPLY);
    pthread_cond_broadcast(&run->changed);
}

static bool is_past_transfer(const dtf_run *run, const json_t *event) {
    return is_kind(event, "_transfer") &&
           (has_ended(run) || run->replied || dtf_json_int_at(event, "request") != run->request);
}

json_t *dtf_run_read_events(dtf_run *run, int64_t after, double wait) {
    // A client that dies in mid-call is missed only when the call ends.
    double deadline = dtf_now() + fmin(wait, fmin(fmax(run->submission->timeout / 2, 0.1), LONGEST_WAIT_SECONDS));
    json_auto_t *events = json_array();
    pthread_mutex_lock(&run->lock);
    run->readers++;
    while (event_count(run) <= after && !has_ended(run) && dtf_cond_wait_until(&run->changed, &run->lock, deadline))
        continue;
    if (run->start && after <= run->start_number && run->start_number < run->dropped)
        json_array_append(events, run->start);
    int64_t next = DTF_MIN(DTF_MAX(after, run->dropped), event_count(run));
    for (; next < event_count(run) && json_array_size(events) < EVENTS_A_REPLY; next++) {
        json_auto_t *event = unpacked(run->events.items[next - run->dropped]);
        if (event && !is_past_transfer(run, event))
            json_array_append(events, event);
    }
    run->delivered = DTF_MAX(run->delivered, next);
    if (has_ended(run) && next == event_count(run)) {
        drop_old_events(run, EVENTS_KEPT);
        pthread_cond_broadcast(&run->changed);
    }
    run->readers--;
    run->last_heard = dtf_now();
    pthread_mutex_unlock(&run->lock);
    return dtf_event_page_write(&(dtf_event_page){events, next, run->incarnation});
}

dtf_status dtf_run_open_logdir(dtf_run *run) {
    const dtf_submission *submission = run->submission;
    if (!submission->logdir)
        return DTF_OK;
    return dtf_context(dtf_board_open(submission->logdir, dtf_action_names[submission->action], false, &run->board),
                       "--logdir");
}

static json_t *note_event(const char *message) {
    return dtf_note_event_write(&(dtf_note_event){message});
}

void dtf_run_emit(dtf_run *run, json_t *event) {
    if (json_object_get(event, "step"))
        json_object_set_new(event, DTF_EVENT_TIME, json_integer(llround(dtf_time_of_day() * 1000)));
    dtf_status unwritten = run->board ? dtf_board_take(run->board, event) : DTF_OK;
    pthread_mutex_lock(&run->lock);
    append_event(run, event);
    if (unwritten)
        append_event(run, note_event(unwritten->message));
    pthread_mutex_unlock(&run->lock);
    dtf_status_free(unwritten);
}

void dtf_run_note(dtf_run *run, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *message = dtf_vformat(format, args);
    va_end(args);
    dtf_run_emit(run, note_event(message));
}

bool dtf_run_client_lags(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    bool lags = !run->submission->detach && event_count(run) - run->delivered > EVENTS_UNREAD;
    pthread_mutex_unlock(&run->lock);
    return lags;
}

void dtf_run_renew_lease(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    run->last_heard = dtf_now();
    pthread_mutex_unlock(&run->lock);
}

double dtf_run_client_silence(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    double silence = run->readers ? 0 : dtf_now() - run->last_heard;
    pthread_mutex_unlock(&run->lock);
    return silence;
}

void dtf_run_follow_caller(dtf_run *run, const dtf_request *request) {
    pthread_mutex_lock(&run->lock);
    if (!has_ended(run) && !(run->client && dtf_caller_is_connected(run->client))) {
        dtf_caller_release(run->client);
        run->client = dtf_caller_hold(request);
    }
    pthread_mutex_unlock(&run->lock);
}

bool dtf_run_client_is_connected(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    bool connected =
        run->client && dtf_caller_is_connected(run->client) && dtf_now() < run->last_heard + DTF_LONGEST_PAUSE_SECONDS;
    pthread_mutex_unlock(&run->lock);
    return connected;
}

void dtf_run_mind_client(dtf_run *run) {
    const dtf_submission *submission = run->submission;
    double silence = dtf_run_client_silence(run);
    // An attached client is between two calls for a moment, however short the time-out.
    if (submission->detach || silence <= fmax(submission->timeout, 1) ||
        run->signals & (DTF_SIGNAL_CANCEL | DTF_SIGNAL_EXPIRE))
        return;
    pthread_mutex_lock(&run->lock);
    bool saved = run->saved_for_silence == run->last_heard;
    run->saved_for_silence = run->last_heard;
    pthread_mutex_unlock(&run->lock);
    if (!dtf_run_client_is_connected(run)) {
        dtf_run_note(run, "stopping the run: its client has been gone for %s", dtf_duration_text(silence).chars);
        dtf_run_send_signal(run, DTF_SIGNAL_STOP | DTF_SIGNAL_EXPIRE);
    } else if (!saved && submission->checkpoint_dir && submission->action == DTF_ACTION_TRAIN) {
        dtf_run_send_signal(run, DTF_SIGNAL_SAVE);
    }
}

// --- Signals and transfers

void dtf_run_wake_through(dtf_run *run, dtf_http_set *calls) {
    pthread_mutex_lock(&run->lock);
    run->calls = calls;
    pthread_mutex_unlock(&run->lock);
}

void dtf_run_send_signal(dtf_run *run, unsigned signal) {
    pthread_mutex_lock(&run->lock);
    atomic_fetch_or(&run->signals, signal);
    pthread_cond_broadcast(&run->changed);
    if (run->calls)
        dtf_http_wake(run->calls);
    pthread_mutex_unlock(&run->lock);
}

unsigned dtf_run_signals(dtf_run *run) {
    return atomic_load(&run->signals);
}

void dtf_run_clear_signal(dtf_run *run, dtf_run_signal signal) {
    atomic_fetch_and(&run->signals, ~(unsigned)signal);
}

void dtf_run_request(dtf_run *run, dtf_transfer_event *event) {
    pthread_mutex_lock(&run->lock);
    dtf_status_free(run->reply);
    run->reply = DTF_OK;
    run->replied = false;
    event->request = ++run->request;
    append_event(run, dtf_transfer_event_write(event));
    pthread_mutex_unlock(&run->lock);
}

void dtf_run_send_reply(dtf_run *run, int64_t request, dtf_status status) {
    pthread_mutex_lock(&run->lock);
    run->last_heard = dtf_now();
    if (request == run->request && !run->replied) {
        run->replied = true;
        run->reply = status;
        if (run->calls)
            dtf_http_wake(run->calls);
    } else {
        dtf_status_free(status);
    }
    pthread_mutex_unlock(&run->lock);
}

bool dtf_run_take_reply(dtf_run *run, dtf_status *status) {
    pthread_mutex_lock(&run->lock);
    bool replied = run->replied;
    *status = run->reply;
    run->reply = DTF_OK;
    pthread_mutex_unlock(&run->lock);
    return replied;
}

// --- How it stands

void dtf_run_set_state(dtf_run *run, dtf_run_state state) {
    pthread_mutex_lock(&run->lock);
    run->state = state;
    pthread_mutex_unlock(&run->lock);
}

dtf_run_state dtf_run_state_of(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    dtf_run_state state = run->state;
    pthread_mutex_unlock(&run->lock);
    return state;
}

void dtf_run_set_steps(dtf_run *run, int64_t step, int64_t steps) {
    pthread_mutex_lock(&run->lock);
    run->step = step;
    run->steps = steps;
    pthread_mutex_unlock(&run->lock);
}

dtf_run_summary dtf_run_summarize(dtf_run *run) {
    const dtf_submission *submission = run->submission;
    pthread_mutex_lock(&run->lock);
    dtf_run_summary summary = {
        .run = submission->run,
        .graph_name = submission->graph_name,
        .action = dtf_action_names[submission->action],
        .state = run->state,
        .mode = run->mode,
        .step = run->step,
        .steps = run->steps,
        .detached = submission->detach,
        .checkpoint_dir = submission->checkpoint_dir,
    };
    pthread_mutex_unlock(&run->lock);
    return summary;
}

json_t *dtf_run_digest(dtf_run *run) {
    dtf_run_summary summary = dtf_run_summarize(run);
    json_t *digest = dtf_run_summary_write(&summary);
    json_object_set_new(digest, "batch_size", json_integer(run->batch_size));
    pthread_mutex_lock(&run->lock);
    json_object_set_new(digest, "newest", json_copy(run->newest));
    json_object_set_new(digest, "counts", json_copy(run->counts));
    pthread_mutex_unlock(&run->lock);
    return digest;
}

dtf_kept_placement *dtf_run_placement(dtf_run *run) {
    return &run->placement;
}

void dtf_run_set_compiled(dtf_run *run, dtf_compiled *compiled) {
    dtf_kept_placement_set(&run->placement, compiled);
    pthread_mutex_lock(&run->lock);
    run->mode = dtf_mode_names[compiled->program->mode];
    pthread_mutex_unlock(&run->lock);
}

// --- The end

void dtf_run_end(dtf_run *run, dtf_run_state outcome, int64_t step, dtf_status error) {
    json_t *event = dtf_end_event_write(&(dtf_end_event){step, outcome, error});
    dtf_board_close(run->board);
    run->board = NULL;
    pthread_mutex_lock(&run->lock);
    run->state = outcome;
    run->step = step;
    append_event(run, event);
    pthread_mutex_unlock(&run->lock);
}

bool dtf_run_has_ended(dtf_run *run) {
    return dtf_run_state_is_final(dtf_run_state_of(run));
}

void dtf_run_await_end(dtf_run *run, double deadline) {
    pthread_mutex_lock(&run->lock);
    while (!has_ended(run) && dtf_cond_wait_until(&run->changed, &run->lock, deadline))
        continue;
    deadline = fmin(deadline, (run->readers ? dtf_now() : run->last_heard) + LINGER_SECONDS);
    while (run->delivered < event_count(run) && dtf_cond_wait_until(&run->changed, &run->lock, deadline))
        continue;
    pthread_mutex_unlock(&run->lock);
}

static bool awaits_reader(const dtf_run *run) {
    return run->delivered < event_count(run) && dtf_now() < run->last_heard + run->submission->timeout;
}

bool dtf_run_awaits_reader(dtf_run *run) {
    pthread_mutex_lock(&run->lock);
    bool awaits = awaits_reader(run);
    pthread_mutex_unlock(&run->lock);
    return awaits;
}

// With the lock held. False if the master is stopping, and frees it all anyway.
static bool linger(dtf_run *run) {
    for (double deadline = dtf_now() + LINGER_SECONDS; !(run->signals & DTF_SIGNAL_QUIT);)
        if (!dtf_cond_wait_until(&run->changed, &run->lock, deadline))
            return true;
    return false;
}

// What is left is for a client that attaches late. Events keep their numbers.
static void forget_bulky_events(dtf_run *run) {
    drop_old_events(run, EVENTS_KEPT);
    DTF_EACH (event, &run->events) {
        if (is_kind(*event, "_trace") || is_kind(*event, "_transfer") || is_kind(*event, "_graph") ||
            is_kind(*event, "_histograms")) {
            json_decref(*event);
            *event = NULL;
        }
    }
}

void dtf_run_retire(dtf_run *run) {
    json_object_del(dtf_message_json(run->submission), "graph");
    run->submission->graph = NULL;
    pthread_mutex_lock(&run->lock);
    bool stays = linger(run);
    pthread_mutex_unlock(&run->lock);
    if (!stays)
        return;
    dtf_kept_placement_pack(&run->placement);
    malloc_trim(0); // glibc keeps what many small blocks have left
    pthread_mutex_lock(&run->lock);
    while (awaits_reader(run) && linger(run))
        continue;
    forget_bulky_events(run);
    dtf_caller_release(run->client);
    run->client = NULL;
    pthread_mutex_unlock(&run->lock);
    malloc_trim(0);
}
