#include "master/crew.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

static const double PROBE_INTERVAL = 0.05, PUMP_SECONDS = 0.25, HELD_POLL_SECONDS = 0.03;

// A call may take as long as decoding data does. What bounds every wait is find_silent.
static const double CALL_SECONDS = 7 * 24 * 3600;

const char DTF_DESCRIBE_TASK[] = "/v1/task";

// A tag is a kind, and the number of a member or call.
enum { POLL, PROBE, CALL, TAG_KINDS };

static int64_t tag_of(int kind, size_t number) {
    return (int64_t)number * TAG_KINDS + kind;
}

void dtf_calls_add(dtf_calls *calls, int member, const char *verb, json_t *body) {
    DTF_PUSH(calls, (dtf_task_call){.member = member, .verb = verb, .body = body});
}

void dtf_calls_free(dtf_calls *calls) {
    DTF_EACH (call, calls) {
        json_decref(call->body);
        json_decref(call->reply);
        dtf_status_free(call->status);
    }
    free(calls->items);
    *calls = (dtf_calls){0};
}

// --- Members

int dtf_crew_find(const dtf_crew *crew, const char *name) {
    DTF_EACH (member, &crew->members)
        if (strcmp(member->name, name) == 0)
            return (int)(member - crew->members.items);
    return -1;
}

static void add_member(dtf_crew *crew, const dtf_cluster_task *task, const char *worker_job, bool joined) {
    DTF_PUSH(&crew->members, (dtf_member){.job = dtf_strdup(task->job),
                                          .name = dtf_strdup(task->name),
                                          .address = dtf_strdup(task->address),
                                          .index = task->index,
                                          .is_worker = joined || (worker_job && strcmp(task->job, worker_job) == 0),
                                          .joined = joined,
                                          .missing_since = dtf_now()});
}

void dtf_crew_add_joined(dtf_crew *crew) {
    if (dtf_roster_size(crew->roster) == crew->members.count)
        return;
    dtf_cluster all;
    dtf_roster_copy(crew->roster, &all);
    DTF_EACH (task, &all.tasks)
        if (dtf_crew_find(crew, task->name) < 0)
            add_member(crew, task, NULL, true);
    dtf_cluster_free(&all);
}

void dtf_crew_init(dtf_crew *crew, dtf_run *run, dtf_roster *roster) {
    *crew = (dtf_crew){.run = run,
                       .submission = dtf_run_submission(run),
                       .roster = roster,
                       .set = dtf_http_set_new(roster->credentials)};
    const char *worker_job = dtf_cluster_worker_job(&roster->spec);
    DTF_EACH (task, &roster->spec.tasks)
        add_member(crew, task, worker_job, false);
    dtf_run_wake_through(run, crew->set);
}

void dtf_crew_free(dtf_crew *crew) {
    dtf_run_wake_through(crew->run, NULL);
    dtf_http_set_free(crew->set);
    DTF_EACH (member, &crew->members) {
        free(member->job);
        free(member->name);
        free(member->address);
        json_decref(member->info);
        json_decref(member->answer);
        json_decref(member->trace_cursor);
        dtf_status_free(member->missing);
    }
    free(crew->members.items);
    dtf_status_free(crew->trouble);
    dtf_status_free(crew->failure);
}

double dtf_crew_patience(const dtf_crew *crew) {
    return fmin(fmax(crew->submission->timeout / 2, 1), 10);
}

static void set_missing(dtf_member *member, dtf_status why) {
    dtf_status_free(member->missing);
    member->missing = why;
}

static void stop_polling(dtf_crew *crew, int number) {
    dtf_member *member = dtf_crew_member(crew, number);
    dtf_http_cancel(crew->set, tag_of(POLL, (size_t)number));
    member->present = member->polling = member->leaving = member->probed = false;
    member->missing_since = dtf_now();
    memset(member->has_data, 0, sizeof member->has_data);
}

static void give_up_call(dtf_crew *crew, dtf_task_call *call) {
    dtf_http_cancel(crew->set, tag_of(CALL, (size_t)(call - crew->calls->items)));
    call->open = false;
}

void dtf_crew_lose(dtf_crew *crew, int number, dtf_status why, bool silent) {
    dtf_member *member = dtf_crew_member(crew, number);
    stop_polling(crew, number);
    if (crew->calls)
        DTF_EACH (call, crew->calls)
            if (call->open && call->member == number)
                give_up_call(crew, call);
    set_missing(member, why);
    member->silent = silent;
    member->unreported_loss = crew->lost_one = true;
    dtf_run_note(crew->run, "lost %s: %s", member->name, why->message);
    crew->trouble =
        dtf_status_first(crew->trouble, dtf_fail(DTF_UNAVAILABLE, "lost %s: %s", member->name, why->message));
}

// --- Polls and probes

static void start_call(dtf_crew *crew, int64_t tag, const dtf_member *member, const char *verb, const json_t *body,
                       double timeout) {
    if (verb == DTF_DESCRIBE_TASK) {
        dtf_http_start(crew->set, tag, &(dtf_http_request){member->address, "GET", verb, NULL, timeout});
        return;
    }
    DTF_AUTO_FREE char *path =
        dtf_format("/v1/task/runs/%s%s%s", crew->submission->run, verb ? "/" : "", verb ? verb : "");
    dtf_http_start(crew->set, tag, &(dtf_http_request){member->address, verb ? "POST" : "DELETE", path, body, timeout});
}

static void start_poll(dtf_crew *crew, size_t number) {
    dtf_member *member = &crew->members.items[number];
    bool take = !crew->hold_reports && !dtf_run_client_lags(crew->run);
    double wait = take ? fmin(fmax(crew->submission->timeout / 4, 0.1), 1) : HELD_POLL_SECONDS;
    json_auto_t *body = json_pack("{s:f, s:b, s:O*}", "wait", wait, "take", take, "trace", member->trace_cursor);
    member->polling = true;
    member->poll_deadline = dtf_now() + wait + dtf_crew_patience(crew);
    start_call(crew, tag_of(POLL, number), member, "poll", body, CALL_SECONDS);
}

// Time in which this thread was not listening, being stopped or held up by a slow disk, is not held against a task.
static void find_silent(dtf_crew *crew) {
    double now = dtf_now();
    bool was_deaf = now - crew->last_listened > 2 * PUMP_SECONDS;
    crew->last_listened = now;
    for (int i = 0; i < (int)crew->members.count; i++) {
        dtf_member *member = dtf_crew_member(crew, i);
        if (was_deaf)
            member->poll_deadline = fmax(member->poll_deadline, now + dtf_crew_patience(crew));
        if (member->polling && now > member->poll_deadline)
            dtf_crew_lose(crew, i,
                          dtf_fail(DTF_UNAVAILABLE, "%s has been silent for %s", member->address,
                                   dtf_duration_text(now - member->last_heard).chars),
                          true);
    }
}

// Returns when the next probe is due.
static double start_polls_and_probes(dtf_crew *crew) {
    double now = dtf_now(), next = INFINITY;
    for (size_t i = 0; i < crew->members.count; i++) {
        dtf_member *member = &crew->members.items[i];
        if (member->present && !member->polling)
            start_poll(crew, i);
        if (member->present || !member->wanted || member->probing || member->answer)
            continue;
        if (member->next_probe > now) {
            next = fmin(next, member->next_probe);
            continue;
        }
        member->probing = true;
        start_call(crew, tag_of(PROBE, i), member, DTF_DESCRIBE_TASK, NULL, dtf_crew_patience(crew));
    }
    return next;
}

static void take_status(dtf_crew *crew, dtf_status status) {
    if (status->code != DTF_UNAVAILABLE)
        crew->failure = dtf_status_first(crew->failure, status);
    else if (crew->armed)
        crew->trouble = dtf_status_first(crew->trouble, status);
    else
        dtf_status_free(status);
}

static void take_poll_reply(dtf_crew *crew, dtf_member *member, json_t *reply) {
    member->last_heard = dtf_now();
    member->polls_answered++;
    member->leaving = member->leaving || dtf_json_bool_at(reply, "leaving");
    crew->on_poll(crew->context, member, reply);
    if (!crew->generation || dtf_json_int_at(reply, "generation") != crew->generation)
        return;
    const json_t *error = json_object_get(reply, "error"), *broken = json_object_get(reply, "broken");
    if (error)
        take_status(crew, dtf_status_from_json(error));
    if (broken)
        take_status(crew, dtf_fail(DTF_UNAVAILABLE, "%s: %s", member->name, dtf_json_string_at(broken, "message")));
}

static void finish_poll(dtf_crew *crew, int number, const dtf_http_completion *completion) {
    dtf_member *member = dtf_crew_member(crew, number);
    member->polling = false;
    dtf_status status = completion->status;
    if (!status) {
        take_poll_reply(crew, member, completion->reply);
    } else if (status->code == DTF_NOT_FOUND) {
        dtf_status_free(status);
        dtf_crew_lose(crew, number, dtf_fail(DTF_UNAVAILABLE, "%s no longer knows the run", member->address), false);
    } else if (status->code == DTF_UNAVAILABLE) {
        dtf_crew_lose(crew, number, status, false);
    } else {
        crew->failure = dtf_status_first(crew->failure, dtf_context(status, "%s", member->name));
    }
}

static void finish_probe(dtf_crew *crew, dtf_member *member, const dtf_http_completion *completion) {
    member->probing = false;
    member->probed = true;
    double now = dtf_now(); // one that has been away for long is asked less often
    member->next_probe = now + fmin(fmax((now - member->missing_since) / 100, PROBE_INTERVAL), 10 * PROBE_INTERVAL);
    dtf_status status = completion->status;
    if (!status && dtf_json_bool_at(completion->reply, "leaving"))
        set_missing(member, dtf_fail(DTF_UNAVAILABLE, "it is shutting down"));
    else if (!status)
        member->answer = json_incref(completion->reply);
    else if (status->code == DTF_UNAVAILABLE || member->joined || member->info)
        set_missing(member, status);
    else
        crew->failure = dtf_status_first(crew->failure, dtf_context(status, "%s", member->name));
}

static void finish_call(dtf_crew *crew, dtf_task_call *call, const dtf_http_completion *completion) {
    call->open = false;
    call->reply = json_incref(completion->reply);
    call->status = completion->status;
    // A dead master's last call, read late, has moved the task on. The next attempt starts from there.
    if (call->status && call->status->code == DTF_CANCELLED)
        call->status->code = DTF_UNAVAILABLE;
    if (call->status && !completion->reached && call->status->code == DTF_UNAVAILABLE &&
        dtf_crew_member(crew, call->member)->present)
        dtf_crew_lose(crew, call->member, dtf_status_copy(call->status), false);
}

static void finish(dtf_crew *crew, const dtf_http_completion *completion) {
    int number = (int)(completion->tag / TAG_KINDS);
    if (completion->tag % TAG_KINDS == POLL)
        finish_poll(crew, number, completion);
    else if (completion->tag % TAG_KINDS == PROBE)
        finish_probe(crew, dtf_crew_member(crew, number), completion);
    else
        finish_call(crew, &crew->calls->items[number], completion);
    json_decref(completion->reply);
}

void dtf_crew_pump(dtf_crew *crew, double deadline) {
    deadline = fmin(fmin(deadline, start_polls_and_probes(crew)), dtf_now() + PUMP_SECONDS);
    dtf_http_completion completion;
    if (dtf_http_next(crew->set, deadline, &completion))
        finish(crew, &completion);
    find_silent(crew);
}

// --- Waiting

static dtf_status check_end(dtf_crew *crew) {
    const dtf_submission *submission = crew->submission;
    if (crew->failure)
        return dtf_status_copy(crew->failure);
    // An attached client is between two calls for a moment, however short the time-out.
    if (!submission->detach && !(dtf_run_signals(crew->run) & DTF_SIGNAL_CANCEL) &&
        dtf_run_client_silence(crew->run) > fmax(submission->timeout, 1)) {
        dtf_run_note(crew->run, "cancelling the run: its client has been gone for %s",
                     dtf_duration_text(submission->timeout).chars);
        dtf_run_send_signal(crew->run, DTF_SIGNAL_CANCEL);
    }
    if (dtf_run_signals(crew->run) & (crew->ending_signals | DTF_SIGNAL_CANCEL | DTF_SIGNAL_QUIT))
        return dtf_fail(DTF_CANCELLED, "the run was told to end");
    return DTF_OK;
}

dtf_status dtf_crew_check(dtf_crew *crew) {
    DTF_TRY(check_end(crew));
    return dtf_status_copy(crew->trouble);
}

void dtf_crew_begin_attempt(dtf_crew *crew) {
    dtf_status_free(crew->trouble);
    crew->trouble = DTF_OK;
    crew->armed = crew->lost_one = false;
}

// --- Calls

static void start_calls(dtf_crew *crew, dtf_calls *calls, double timeout) {
    crew->calls = calls;
    for (size_t i = 0; i < calls->count; i++) {
        dtf_task_call *call = &calls->items[i];
        call->open = true;
        start_call(crew, tag_of(CALL, i), dtf_crew_member(crew, call->member), call->verb, call->body, timeout);
    }
}

static bool any_open(const dtf_calls *calls) {
    DTF_EACH (call, calls)
        if (call->open)
            return true;
    return false;
}

static void end_calls(dtf_crew *crew) {
    DTF_EACH (call, crew->calls)
        if (call->open)
            give_up_call(crew, call);
    crew->calls = NULL;
}

// DTF_NOT_FOUND is about a file, or about the run on a task that has restarted. Its polls tell which.
static dtf_status explain_not_found(dtf_crew *crew, const dtf_task_call *call) {
    const dtf_member *member = dtf_crew_member(crew, call->member);
    for (int64_t enough = member->polls_answered + 2; member->polls_answered < enough;) {
        DTF_TRY(dtf_crew_check(crew));
        dtf_crew_pump(crew, INFINITY);
    }
    return dtf_invalid("%s: %s", member->name, call->status->message);
}

static dtf_status first_error(dtf_crew *crew, const dtf_calls *calls) {
    DTF_TRY(dtf_crew_check(crew));
    const dtf_task_call *worst = NULL;
    DTF_EACH (call, calls)
        if (call->status && (!worst || worst->status->code == DTF_UNAVAILABLE))
            worst = call;
    if (!worst)
        return DTF_OK;
    if (worst->status->code == DTF_NOT_FOUND)
        return explain_not_found(crew, worst);
    const char *name = dtf_crew_member(crew, worst->member)->name;
    dtf_status status = dtf_status_copy(worst->status);
    return strstr(status->message, name) ? status : dtf_context(status, "%s", name);
}

static dtf_status call_all(dtf_crew *crew, dtf_calls *calls, dtf_status (*check)(dtf_crew *)) {
    DTF_TRY(dtf_crew_check(crew));
    start_calls(crew, calls, CALL_SECONDS);
    dtf_status status = DTF_OK;
    while (!status && any_open(calls)) {
        dtf_crew_pump(crew, INFINITY);
        status = check(crew);
    }
    end_calls(crew);
    return status ? status : first_error(crew, calls);
}

dtf_status dtf_crew_call(dtf_crew *crew, dtf_calls *calls) {
    return call_all(crew, calls, check_end);
}

dtf_status dtf_crew_call_briefly(dtf_crew *crew, dtf_calls *calls) {
    return call_all(crew, calls, dtf_crew_check);
}

dtf_status dtf_crew_call_one(dtf_crew *crew, int member, const char *verb, json_t *body, json_t **reply) {
    DTF_CALLS(calls);
    dtf_calls_add(&calls, member, verb, body);
    DTF_TRY(dtf_crew_call(crew, &calls));
    if (reply)
        *reply = json_incref(calls.items[0].reply);
    return DTF_OK;
}

// --- Coming and going

static dtf_status admit(dtf_member *member, const dtf_task_call *opened) {
    json_auto_t *answer = member->answer;
    member->answer = NULL;
    member->ever_opened = true;
    if (opened->status && opened->status->code != DTF_UNAVAILABLE)
        return dtf_context(dtf_status_copy(opened->status), "%s", member->name);
    if (opened->status)
        set_missing(member, dtf_status_copy(opened->status));
    if (!json_equal(json_object_get(opened->reply, "incarnation"), json_object_get(answer, "incarnation")))
        return DTF_OK; // the next probe finds out who is there now
    json_decref(member->info);
    member->info = json_incref(answer);
    member->present = true;
    member->last_heard = dtf_now();
    return DTF_OK;
}

dtf_status dtf_crew_admit_answered(dtf_crew *crew) {
    DTF_CALLS(calls);
    for (size_t i = 0; i < crew->members.count; i++)
        if (crew->members.items[i].answer)
            dtf_calls_add(&calls, (int)i, "open",
                          json_pack("{s:s, s:s, s:f}", "task", crew->members.items[i].name, "master",
                                    crew->roster->public_address, "lease", 2 * crew->submission->timeout + 10));
    start_calls(crew, &calls, dtf_crew_patience(crew));
    while (any_open(&calls))
        dtf_crew_pump(crew, INFINITY);
    end_calls(crew);
    dtf_status status = DTF_OK;
    DTF_EACH (call, &calls)
        status = dtf_status_first(status, admit(dtf_crew_member(crew, call->member), call));
    return status;
}

void dtf_crew_dismiss(dtf_crew *crew, bool (*chosen)(const dtf_crew *crew, const dtf_member *member)) {
    DTF_CALLS(calls);
    bool all_present = true;
    for (size_t i = 0; i < crew->members.count; i++) {
        dtf_member *member = &crew->members.items[i];
        if (!member->ever_opened || !chosen(crew, member))
            continue;
        all_present = all_present && member->present;
        dtf_calls_add(&calls, (int)i, NULL, NULL);
        member->ever_opened = member->present;
        stop_polling(crew, (int)i);
    }
    start_calls(crew, &calls, dtf_crew_patience(crew));
    // A missing task gets only a moment. Its lease does the rest.
    double moment = dtf_now() + (all_present ? 0 : PROBE_INTERVAL);
    DTF_EACH (call, &calls) {
        dtf_member *member = dtf_crew_member(crew, call->member);
        while (call->open && (member->ever_opened || dtf_now() < moment))
            dtf_crew_pump(crew, member->ever_opened ? INFINITY : moment);
        member->ever_opened = false;
    }
    end_calls(crew);
}
