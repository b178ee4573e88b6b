#include "master/recording.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"

// An event takes 40 bytes on its task, and about 200 in a trace.
enum { EVENTS_IN_ALL = 400000, LEAST_EVENTS = 2000, MOST_EVENTS = 200000, SAMPLE_NAME_LENGTH = 8 };

static const char TRACE_TAPE[] = "trace";
static const double ANSWER_SECONDS = 5, COLLECT_SECONDS = 30, NAP_SECONDS = 0.05;

static json_int_t capacity_among(size_t tasks) {
    return DTF_MIN(DTF_MAX(EVENTS_IN_ALL / (json_int_t)DTF_MAX(tasks, 1), LEAST_EVENTS), MOST_EVENTS);
}

static void stamp(json_t *piece) {
    json_object_set_new(piece, "received", json_real(dtf_host_time()));
}

// --- Collecting, outside the crew's calls, since a run in trouble is worth a trace too

typedef struct {
    const char *address;
    const void *request; // of the call; NULL leaves it out
    dtf_status status;
    bool reached;
} source;

static void call_source(dtf_http_set *set, int64_t tag, const char *address, dtf_verb verb, const char *path,
                        const void *request) {
    json_auto_t *body = dtf_message_write(dtf_call_forms[verb].request, request);
    dtf_http_start(set, tag, &(dtf_http_request){address, "POST", path, body, ANSWER_SECONDS});
}

// Makes a call to each source. One that has more is asked for it, and each answer goes to `pieces`, if that is given.
static void call_sources(const dtf_run *run, const dtf_roster *roster, dtf_verb verb, source *sources, size_t count,
                         json_t *pieces) {
    DTF_AUTO_FREE char *path = dtf_call_path(verb, dtf_run_submission(run)->run);
    dtf_http_set *set = dtf_http_set_new(roster->credentials);
    for (size_t i = 0; i < count; i++)
        if (sources[i].request)
            call_source(set, (int64_t)i, sources[i].address, verb, path, sources[i].request);
    dtf_http_completion answer;
    for (double deadline = dtf_now() + COLLECT_SECONDS; dtf_http_open_count(set) > 0;) {
        if (!dtf_http_next(set, deadline, &answer))
            break;
        source *from = &sources[answer.tag];
        DTF_AUTO_MESSAGE dtf_tape_reply *reply = NULL;
        dtf_status status = answer.status || !pieces ? answer.status : dtf_tape_reply_read(answer.reply, &reply);
        json_decref(answer.reply);
        from->status = dtf_status_first(from->status, status);
        from->reached = answer.reached;
        if (!reply)
            continue;
        if (reply->more)
            call_source(set, answer.tag, from->address, verb, path, reply->next);
        stamp(reply->piece);
        json_array_append(pieces, reply->piece);
    }
    dtf_http_set_free(set);
}

// --- The client's trace

dtf_status dtf_tracing_begin(dtf_driver *driver) {
    const dtf_submission *submission = driver->submission;
    if (!submission->trace_steps || driver->trace.complete)
        return DTF_OK;
    if (!driver->trace.first)
        driver->trace.first = submission->trace_first ? submission->trace_first
                              : driver->training      ? driver->step + 1
                                                      : 1;
    size_t tasks = 0;
    DTF_EACH (standing, &driver->standings)
        tasks += standing->registered != NULL;
    json_auto_t *body = dtf_record_request_write(
        &(dtf_record_request){TRACE_TAPE, driver->trace.first, driver->trace.first + submission->trace_steps - 1,
                              capacity_among(tasks), DTF_MAX_SECONDS});
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->standings.count; i++) {
        dtf_member *member = dtf_crew_member(&driver->crew, i);
        if (!driver->standings.items[i].registered)
            continue;
        dtf_calls_add(&calls, i, DTF_CALL_RECORD, json_incref(body));
        if (!member->trace_cursor)
            member->trace_cursor = dtf_message_copy(&dtf_tape_cursor_type, &(dtf_tape_cursor){.name = TRACE_TAPE});
    }
    return dtf_crew_call(&driver->crew, &calls);
}

static void pass_on(const dtf_driver *driver, json_t *piece) {
    dtf_run_emit(driver->run,
                 dtf_trace_event_write(&(dtf_trace_event){piece, driver->trace.first, driver->trace.complete}));
}

static bool is_taking_part(const dtf_driver *driver, size_t member) {
    return member < driver->standings.count && driver->standings.items[member].registered &&
           dtf_member_is_present(&driver->crew.members.items[member]);
}

void dtf_tracing_take_piece(dtf_driver *driver, dtf_member *member, const dtf_tape_reply *reply) {
    if (!member->trace_cursor)
        return;
    dtf_message_free(member->trace_cursor);
    member->trace_cursor = dtf_message_copy(&dtf_tape_cursor_type, reply->done ? NULL : reply->next);
    driver->trace.complete = reply->done && driver->crew.phase == DTF_CREW_CONNECTED && !driver->crew.trouble;
    for (size_t i = 0; i < driver->crew.members.count; i++)
        driver->trace.complete &= !is_taking_part(driver, i) || !driver->crew.members.items[i].trace_cursor;
    stamp(reply->piece);
    if (reply->done || reply->events)
        pass_on(driver, reply->piece);
}

void dtf_tracing_end(dtf_driver *driver) {
    size_t count = driver->crew.members.count;
    if (!driver->trace.first || driver->trace.complete)
        return;
    DTF_AUTO_FREE source *sources = DTF_NEW_ARRAY(source, count);
    for (size_t i = 0; i < count; i++) {
        const dtf_member *member = &driver->crew.members.items[i];
        sources[i] = (source){member->address, .request = dtf_member_is_present(member) ? member->trace_cursor : NULL};
    }
    json_auto_t *pieces = json_array();
    call_sources(driver->run, driver->crew.roster, DTF_CALL_COLLECT, sources, count, pieces);
    for (size_t i = 0; i < json_array_size(pieces); i++)
        pass_on(driver, json_array_get(pieces, i));
    for (size_t i = 0; i < count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (sources[i].status)
            dtf_run_note(driver->run, "the trace lacks the end of %s: %s", member->name, sources[i].status->message);
        dtf_status_free(sources[i].status);
        dtf_message_free(member->trace_cursor);
        member->trace_cursor = NULL;
    }
}

// --- A sample

// A task without the run has no part in it. One that does not answer may be what holds the run up.
static dtf_status sort_out(const json_t *tasks, source *sources, const void *next_request, dtf_texts *silent) {
    dtf_status refusal = DTF_OK;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        dtf_status status = sources[i].status;
        if (status && !sources[i].reached)
            DTF_PUSH(silent, dtf_json_string_at(json_array_get(tasks, i), "name"));
        if (status && sources[i].reached && status->code != DTF_NOT_FOUND)
            refusal = dtf_status_first(refusal, status);
        else
            dtf_status_free(status);
        sources[i] = (source){sources[i].address, .request = sources[i].request && !status ? next_request : NULL};
    }
    return refusal;
}

dtf_status dtf_sample_run(dtf_run *run, dtf_roster *roster, double seconds, json_t **sample) {
    const char *id = dtf_run_submission(run)->run;
    json_auto_t *tasks = dtf_kept_placement_tasks(dtf_run_placement(run));
    size_t count = json_array_size(tasks);
    if (dtf_run_has_ended(run) || !count)
        return dtf_invalid("run %s has %s, and only a run in progress can be profiled", id,
                           dtf_run_has_ended(run) ? "ended" : "not started");
    char name[SAMPLE_NAME_LENGTH + 1];
    dtf_random_id(name, sizeof name);
    json_auto_t *pieces = json_array();
    DTF_AUTO_FREE dtf_texts silent = {0};
    dtf_tape_cursor cursor = {.name = name};
    dtf_record_request request = {name, 0, (int64_t)DTF_MAX_COUNT, capacity_among(count),
                                  seconds + ANSWER_SECONDS + COLLECT_SECONDS};
    DTF_AUTO_FREE source *sources = DTF_NEW_ARRAY(source, count);
    for (size_t i = 0; i < count; i++)
        sources[i] = (source){dtf_json_string_at(json_array_get(tasks, i), "address"), .request = &request};
    call_sources(run, roster, DTF_CALL_RECORD, sources, count, NULL);
    dtf_status status = sort_out(tasks, sources, &cursor, &silent);
    for (double end = dtf_now() + seconds; !status && dtf_now() < end && !dtf_run_has_ended(run);)
        dtf_sleep(fmin(NAP_SECONDS, end - dtf_now()));
    call_sources(run, roster, DTF_CALL_COLLECT, sources, count, pieces);
    DTF_TRY(dtf_status_first(status, sort_out(tasks, sources, NULL, &silent)));
    if (dtf_run_has_ended(run) && json_array_size(pieces) < count)
        return dtf_invalid("run %s ended during the sample; dtf-run --trace suits a short run", id);
    *sample = dtf_sample_reply_write(&(dtf_sample_reply){id, pieces, silent});
    return DTF_OK;
}
