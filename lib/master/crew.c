#include "master/crew.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "master/stalls.h"

static const double PROBE_INTERVAL = 0.05, PUMP_SECONDS = 0.25, HELD_POLL_SECONDS = 0.03;

// A call may take as long as decoding data does. What bounds every wait is find_silent.
static const double CALL_SECONDS = 7 * 24 * 3600;

// A tag is a kind, and the number of a member or call.
enum { POLL, PROBE, CALL, TAG_KINDS };

static int64_t tag_of(int kind, size_t number) {
    return (int64_t)number * TAG_KINDS + kind;
}

void dtf_calls_add(dtf_calls *calls, int member, dtf_verb verb, json_t *body) {
    DTF_PUSH(calls, (dtf_task_call){.member = member, .verb = verb, .body = body});
}

void dtf_calls_free(dtf_calls *calls) {
    DTF_EACH (call, calls) {
        json_decref(call->body);
        dtf_message_free(call->reply);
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

static void add_member(dtf_crew *crew, const dtf_cluster_task *task, dtf_member_kind kind) {
    DTF_PUSH(&crew->members, (dtf_member){.job = dtf_strdup(task->job),
                                          .name = dtf_strdup(task->name),
                                          .address = dtf_strdup(task->address),
                                          .index = task->index,
                                          .kind = kind});
}

void dtf_crew_add_joined(dtf_crew *crew) {
    if (dtf_roster_size(crew->roster) == crew->members.count)
        return;
    dtf_cluster all;
    dtf_roster_copy(crew->roster, &all);
    DTF_EACH (task, &all.tasks)
        if (dtf_crew_find(crew, task->name) < 0)
            add_member(crew, task, DTF_MEMBER_JOINED_WORKER);
    dtf_cluster_free(&all);
}

void dtf_crew_init(dtf_crew *crew, dtf_run *run, dtf_roster *roster) {
    *crew = (dtf_crew){.run = run,
                       .submission = dtf_run_submission(run),
                       .roster = roster,
                       .set = dtf_http_set_new(roster->credentials)};
    const char *worker_job = dtf_cluster_worker_job(&roster->spec);
    DTF_EACH (task, &roster->spec.tasks)
        add_member(crew, task,
                   worker_job && strcmp(task->job, worker_job) == 0 ? DTF_MEMBER_WORKER : DTF_MEMBER_SERVER);
    dtf_run_wake_through(run, crew->set);
}

void dtf_crew_free(dtf_crew *crew) {
    dtf_run_wake_through(crew->run, NULL);
    dtf_http_set_free(crew->set);
    DTF_EACH (member, &crew->members) {
        free(member->job);
        free(member->name);
        free(member->address);
        dtf_message_free(member->info);
        dtf_message_free(member->answer);
        dtf_message_free(member->quiet);
        dtf_message_free(member->trace_cursor);
        dtf_status_free(member->missing);
    }
    free(crew->members.items);
    free(crew->submission_text);
    dtf_message_free(crew->earlier_end);
    dtf_status_free(crew->trouble);
    dtf_status_free(crew->failure);
}

double dtf_crew_patience(const dtf_crew *crew) {
    return fmin(fmax(crew->submission->timeout / 2, 1), 10);
}

void dtf_crew_want(dtf_member *member) {
    if (dtf_member_is_wanted(member))
        return;
    member->state = DTF_MEMBER_SOUGHT;
    member->missing_since = dtf_now();
}

static void set_reason(dtf_member *member, dtf_status why) {
    dtf_status_free(member->missing);
    member->missing = why;
}

static void forget_answer(dtf_member *member) {
    dtf_message_free(member->answer);
    member->answer = NULL;
}

void dtf_crew_turn_away(dtf_member *member, dtf_status why) {
    member->state = DTF_MEMBER_MISSING;
    set_reason(member, why);
    forget_answer(member);
}

static void forget_quiet_links(dtf_member *member) {
    dtf_message_free(member->quiet);
    member->quiet = NULL;
}

// To SOUGHT or UNUSED.
static void let_go(dtf_crew *crew, int number, dtf_member_state state) {
    dtf_member *member = dtf_crew_member(crew, number);
    dtf_http_cancel(crew->set, tag_of(dtf_member_is_present(member) ? POLL : PROBE, (size_t)number));
    member->state = state;
    member->call_deadline = 0;
    member->missing_since = dtf_now();
    member->open_splits = 0;
    forget_answer(member);
    forget_quiet_links(member);
}

static void give_up_call(dtf_crew *crew, dtf_task_call *call) {
    dtf_http_cancel(crew->set, tag_of(CALL, (size_t)(call - crew->calls->items)));
    call->open = false;
}

void dtf_crew_lose(dtf_crew *crew, int number, dtf_status why, dtf_loss_kind kind) {
    dtf_member *member = dtf_crew_member(crew, number);
    let_go(crew, number, DTF_MEMBER_SOUGHT);
    if (crew->calls)
        DTF_EACH (call, crew->calls)
            if (call->open && call->member == number)
                give_up_call(crew, call);
    set_reason(member, why);
    member->last_loss = kind;
    member->unreported_losses++;
    crew->losses++;
    dtf_run_note(crew->run, "lost %s: %s", member->name, why->message);
    crew->trouble =
        dtf_status_first(crew->trouble, dtf_fail(DTF_UNAVAILABLE, "lost %s: %s", member->name, why->message));
}

// --- Polls and probes

static void start_call(dtf_crew *crew, int64_t tag, const dtf_member *member, dtf_verb verb, const json_t *body,
                       double timeout) {
    DTF_AUTO_FREE char *path = dtf_call_path(verb, crew->submission->run);
    dtf_http_start(crew->set, tag, &(dtf_http_request){member->address, dtf_call_method(verb), path, body, timeout});
}

// Reports that an earlier master has left wait until the client has had this one's start event.
static bool takes_reports(const dtf_crew *crew) {
    return !(crew->submission->resume && dtf_run_state_of(crew->run) == DTF_RUN_IS_STARTING) &&
           !dtf_run_client_lags(crew->run);
}

static void start_poll(dtf_crew *crew, size_t number) {
    dtf_member *member = &crew->members.items[number];
    bool take = takes_reports(crew);
    double wait = take ? fmin(fmax(crew->submission->timeout / 4, 0.1), 1) : HELD_POLL_SECONDS;
    json_auto_t *body = dtf_poll_request_write(&(dtf_poll_request){wait, take, member->trace_cursor});
    member->call_deadline = dtf_now() + wait + dtf_crew_patience(crew);
    start_call(crew, tag_of(POLL, number), member, DTF_CALL_POLL, body, CALL_SECONDS);
}

// Time in which this thread was not listening, being busy or held up by a slow disk, is not held against a task.
static void find_silent(dtf_crew *crew) {
    double now = dtf_now();
    bool was_deaf = now - crew->last_listened > 2 * PUMP_SECONDS;
    crew->last_listened = now;
    for (int i = 0; i < (int)crew->members.count; i++) {
        dtf_member *member = dtf_crew_member(crew, i);
        if (!dtf_member_is_present(member) || member->call_deadline == 0)
            continue;
        if (was_deaf)
            member->call_deadline = fmax(member->call_deadline, now + dtf_crew_patience(crew));
        if (now > member->call_deadline)
            dtf_crew_lose(crew, i,
                          dtf_fail(DTF_UNAVAILABLE, "%s has been silent for %s", member->address,
                                   dtf_duration_text(now - member->last_heard).chars),
                          DTF_LOST_TO_SILENCE);
    }
}

// Returns when the next probe is due.
static double start_polls_and_probes(dtf_crew *crew) {
    double now = dtf_now(), next = INFINITY;
    for (size_t i = 0; i < crew->members.count; i++) {
        dtf_member *member = &crew->members.items[i];
        if (member->call_deadline > 0)
            continue;
        if (dtf_member_is_present(member))
            start_poll(crew, i);
        if ((member->state != DTF_MEMBER_SOUGHT && member->state != DTF_MEMBER_MISSING) ||
            crew->phase == DTF_CREW_ENDING)
            continue;
        if (member->next_probe > now) {
            next = fmin(next, member->next_probe);
            continue;
        }
        member->call_deadline = now + dtf_crew_patience(crew);
        start_call(crew, tag_of(PROBE, i), member, DTF_CALL_DESCRIBE, NULL, dtf_crew_patience(crew));
    }
    return next;
}

static void take_status(dtf_crew *crew, dtf_status status) {
    if (status->code != DTF_UNAVAILABLE)
        crew->failure = dtf_status_first(crew->failure, status);
    else if (crew->phase == DTF_CREW_CONNECTED)
        crew->trouble = dtf_status_first(crew->trouble, status);
    else
        dtf_status_free(status);
}

static double stalled_seconds(const dtf_crew *crew, const dtf_member *member, const dtf_quiet_link *link) {
    const dtf_member *peer = (size_t)link->task < crew->members.count ? &crew->members.items[link->task] : NULL;
    if (peer && peer->quiet)
        DTF_EACH (back, &peer->quiet->links)
            if (back->task == member - crew->members.items)
                return dtf_link_stalled_seconds(&(dtf_link_sighting){*link, member->quiet_heard_at},
                                                &(dtf_link_sighting){*back, peer->quiet_heard_at});
    return 0;
}

// A link can stall while both its tasks answer, as when a firewall forgets it. New ones may work.
static void find_stalled_link(dtf_crew *crew, dtf_member *member, const dtf_quiet_links *quiet) {
    forget_quiet_links(member);
    member->quiet = dtf_message_copy(&dtf_quiet_links_type, quiet);
    member->quiet_heard_at = dtf_now();
    DTF_EACH (link, &quiet->links) {
        double seconds = stalled_seconds(crew, member, link);
        if (seconds >= dtf_crew_patience(crew))
            take_status(crew, dtf_fail(DTF_UNAVAILABLE, "the link between %s and %s has stalled for %s", member->name,
                                       crew->members.items[link->task].name, dtf_duration_text(seconds).chars));
    }
}

static void take_news(dtf_crew *crew, dtf_member *member, const dtf_news *news) {
    member->last_heard = dtf_now();
    member->polls_answered++;
    if (news->leaving)
        member->state = DTF_MEMBER_LEAVING;
    crew->on_poll(crew->context, member, news);
    if (!crew->generation || news->generation != crew->generation || crew->phase == DTF_CREW_ENDING)
        return;
    if (news->failed && !crew->failure)
        crew->failed_step = news->failed->step;
    if (news->failed && news->failed->error->code == DTF_FULL)
        take_status(crew, dtf_context(dtf_status_copy(news->failed->error), "%s", member->name));
    else if (news->failed)
        take_status(crew, dtf_status_copy(news->failed->error));
    if (news->broken)
        take_status(crew, dtf_fail(DTF_UNAVAILABLE, "%s: %s", member->name, news->broken->error->message));
    if (news->quiet && crew->phase == DTF_CREW_CONNECTED)
        find_stalled_link(crew, member, news->quiet);
}

// Takes the completion's status.
static dtf_status read_reply(const dtf_http_completion *completion, dtf_verb verb, void *reply) {
    return completion->status ? completion->status : dtf_call_read_reply(verb, completion->reply, reply);
}

static void finish_poll(dtf_crew *crew, int number, const dtf_http_completion *completion) {
    dtf_member *member = dtf_crew_member(crew, number);
    member->call_deadline = 0;
    DTF_AUTO_MESSAGE dtf_news *news = NULL;
    dtf_status status = read_reply(completion, DTF_CALL_POLL, &news);
    if (!status) {
        take_news(crew, member, news);
    } else if (status->code == DTF_NOT_FOUND) {
        dtf_status_free(status);
        dtf_crew_lose(crew, number, dtf_fail(DTF_UNAVAILABLE, "%s no longer knows the run", member->address),
                      DTF_LOST_FOR_SURE);
    } else if (status->code == DTF_UNAVAILABLE || status->code == DTF_DENIED) { // a stranger may have its port by now
        dtf_crew_lose(crew, number, status, DTF_LOST_FOR_SURE);
    } else {
        crew->failure = dtf_status_first(crew->failure, dtf_context(status, "%s", member->name));
    }
}

static void finish_probe(dtf_crew *crew, dtf_member *member, const dtf_http_completion *completion) {
    member->call_deadline = 0;
    double now = dtf_now(); // one that has been away for long is asked less often
    member->next_probe = now + fmin(fmax((now - member->missing_since) / 100, PROBE_INTERVAL), 10 * PROBE_INTERVAL);
    dtf_status status = read_reply(completion, DTF_CALL_DESCRIBE, &member->answer);
    if (!status && member->answer->leaving)
        status = dtf_fail(DTF_UNAVAILABLE, "it is shutting down");
    if (!status) {
        member->state = DTF_MEMBER_ANSWERED;
        return;
    }
    if (status->code != DTF_UNAVAILABLE && member->kind != DTF_MEMBER_JOINED_WORKER && !member->info)
        crew->failure = dtf_status_first(crew->failure, dtf_context(dtf_status_copy(status), "%s", member->name));
    dtf_crew_turn_away(member, status);
}

static void finish_call(dtf_crew *crew, dtf_task_call *call, const dtf_http_completion *completion) {
    call->open = false;
    call->status = read_reply(completion, call->verb, &call->reply);
    // Either a dead master's last call, read late, has moved the task on; or a stranger has taken a lost task's port.
    bool has_run = dtf_run_state_of(crew->run) != DTF_RUN_IS_STARTING;
    if (call->status && (call->status->code == DTF_CANCELLED || (call->status->code == DTF_DENIED && has_run)))
        call->status->code = DTF_UNAVAILABLE;
    if (call->status && !completion->reached && call->status->code == DTF_UNAVAILABLE &&
        dtf_member_is_present(dtf_crew_member(crew, call->member)))
        dtf_crew_lose(crew, call->member, dtf_status_copy(call->status), DTF_LOST_FOR_SURE);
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
    if (crew->failure)
        return dtf_status_copy(crew->failure);
    dtf_run_mind_client(crew->run);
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
    crew->phase = DTF_CREW_SETTING_UP;
    crew->losses = 0;
    DTF_EACH (member, &crew->members)
        forget_quiet_links(member);
}

void dtf_crew_begin_ending(dtf_crew *crew) {
    dtf_crew_begin_attempt(crew);
    dtf_status_free(crew->failure);
    crew->failure = DTF_OK;
    crew->ending_signals = 0;
    crew->phase = DTF_CREW_ENDING;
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

dtf_status dtf_crew_call_one(dtf_crew *crew, int member, dtf_verb verb, json_t *body, void *reply) {
    DTF_CALLS(calls);
    dtf_calls_add(&calls, member, verb, body);
    DTF_TRY(dtf_crew_call(crew, &calls));
    if (reply) {
        memcpy(reply, &calls.items[0].reply, sizeof(void *));
        calls.items[0].reply = NULL;
    }
    return DTF_OK;
}

// --- Coming and going

static dtf_status admit(dtf_crew *crew, const dtf_task_call *call) {
    dtf_member *member = dtf_crew_member(crew, call->member);
    const dtf_open_reply *opened = call->reply;
    member->opens++;
    if (opened && !crew->earlier_end)
        crew->earlier_end = dtf_message_copy(&dtf_end_event_type, opened->end);
    if (opened && opened->ended)
        dtf_run_send_signal(crew->run, DTF_SIGNAL_CANCEL);
    if (!opened || opened->ended || strcmp(opened->incarnation, member->answer->incarnation) != 0) {
        dtf_crew_turn_away(member, dtf_status_copy(call->status)); // the next probe finds out who is there now
        bool fatal = call->status && call->status->code != DTF_UNAVAILABLE;
        return fatal ? dtf_context(dtf_status_copy(call->status), "%s", member->name) : DTF_OK;
    }
    dtf_message_free(member->info);
    member->info = member->answer;
    member->answer = NULL;
    member->state = DTF_MEMBER_PRESENT;
    member->last_heard = dtf_now();
    return DTF_OK;
}

static char *resubmission_text(const dtf_submission *submission) {
    dtf_submission again = *submission;
    again.resume = true;
    json_auto_t *body = dtf_submission_write(&again);
    return json_dumps(body, JSON_COMPACT);
}

dtf_status dtf_crew_admit_answered(dtf_crew *crew) {
    if (crew->submission->detach && !crew->submission_text)
        crew->submission_text = resubmission_text(crew->submission);
    dtf_open_request request = {.master = crew->roster->public_address,
                                .lease = 2 * crew->submission->timeout + 10,
                                .submission = crew->submission_text};
    DTF_CALLS(calls);
    for (size_t i = 0; i < crew->members.count; i++) {
        request.task = crew->members.items[i].name;
        if (crew->members.items[i].state == DTF_MEMBER_ANSWERED)
            dtf_calls_add(&calls, (int)i, DTF_CALL_OPEN, dtf_open_request_write(&request));
    }
    start_calls(crew, &calls, dtf_crew_patience(crew));
    while (any_open(&calls))
        dtf_crew_pump(crew, INFINITY);
    end_calls(crew);
    dtf_status status = DTF_OK;
    DTF_EACH (call, &calls)
        status = dtf_status_first(status, admit(crew, call));
    return status;
}

void dtf_crew_dismiss(dtf_crew *crew, dtf_drop_request drop, dtf_member_test *chosen, const void *context) {
    DTF_CALLS(calls);
    DTF_AUTO_FREE bool *was_present = DTF_NEW_ARRAY(bool, crew->members.count);
    for (size_t i = 0; i < crew->members.count; i++) {
        dtf_member *member = &crew->members.items[i];
        if (!chosen(member, context))
            continue;
        if (member->opens)
            dtf_calls_add(&calls, (int)i, DTF_CALL_DROP, dtf_drop_request_write(&drop));
        was_present[i] = dtf_member_is_present(member);
        member->opens = 0;
        let_go(crew, (int)i, DTF_MEMBER_UNUSED);
    }
    start_calls(crew, &calls, dtf_crew_patience(crew));
    // A missing task gets only a moment. Its lease does the rest.
    double moment = dtf_now() + PROBE_INTERVAL;
    DTF_EACH (call, &calls)
        while (call->open && (was_present[call->member] || dtf_now() < moment))
            dtf_crew_pump(crew, was_present[call->member] ? INFINITY : moment);
    end_calls(crew);
}
