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
    json_object_del(piece, "next");
}

// --- Collecting, outside the crew's calls, since a run in trouble is worth a trace too

typedef struct {
    const char *address;
    const json_t *body; // NULL leaves it out
    dtf_status status;
    bool reached;
} source;

// Makes a call to each source. One that has more is asked for it, and each answer goes to `pieces`, if that is given.
static void call_sources(const dtf_run *run, const dtf_roster *roster, const char *verb, source *sources, size_t count,
                         json_t *pieces) {
    DTF_AUTO_FREE char *path = dtf_format("/v1/task/runs/%s/%s", dtf_run_submission(run)->run, verb);
    dtf_http_set *set = dtf_http_set_new(roster->credentials);
    for (size_t i = 0; i < count; i++)
        if (sources[i].body)
            dtf_http_start(set, (int64_t)i,
                           &(dtf_http_request){sources[i].address, "POST", path, sources[i].body, ANSWER_SECONDS});
    dtf_http_completion answer;
    for (double deadline = dtf_now() + COLLECT_SECONDS; dtf_http_open_count(set) > 0;) {
        if (!dtf_http_next(set, deadline, &answer))
            break;
        source *from = &sources[answer.tag];
        from->status = dtf_status_first(from->status, answer.status);
        from->reached = answer.reached;
        json_auto_t *piece = answer.reply;
        if (!pieces || !json_is_object(piece))
            continue;
        if (dtf_json_bool_at(piece, "more"))
            dtf_http_start(
                set, answer.tag,
                &(dtf_http_request){from->address, "POST", path, json_object_get(piece, "next"), ANSWER_SECONDS});
        stamp(piece);
        json_array_append(pieces, piece);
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
    json_auto_t *body =
        json_pack("{s:s, s:I, s:I, s:I}", "name", TRACE_TAPE, "first", (json_int_t)driver->trace.first, "last",
                  (json_int_t)(driver->trace.first + submission->trace_steps - 1), "capacity", capacity_among(tasks));
    DTF_CALLS(calls);
    for (int i = 0; i < (int)driver->standings.count; i++) {
        dtf_member *member = dtf_crew_member(&driver->crew, i);
        if (!driver->standings.items[i].registered)
            continue;
        dtf_calls_add(&calls, i, "record", json_incref(body));
        if (!member->trace_cursor)
            member->trace_cursor = json_pack("{s:s}", "name", TRACE_TAPE);
    }
    return dtf_crew_call(&driver->crew, &calls);
}

static void pass_on(const dtf_driver *driver, json_t *piece) {
    dtf_run_emit(driver->run, json_pack("{s:s, s:O, s:I, s:b}", "event", "_trace", "piece", piece, "first",
                                        (json_int_t)driver->trace.first, "complete", driver->trace.complete));
}

static bool is_taking_part(const dtf_driver *driver, size_t member) {
    return member < driver->standings.count && driver->standings.items[member].registered &&
           driver->crew.members.items[member].present;
}

void dtf_tracing_take_piece(dtf_driver *driver, const dtf_member *from, json_t *piece) {
    dtf_member *member = dtf_crew_member(&driver->crew, (int)(from - driver->crew.members.items));
    if (!json_is_object(piece) || !member->trace_cursor)
        return;
    bool done = dtf_json_bool_at(piece, "done");
    json_decref(member->trace_cursor);
    member->trace_cursor = done ? NULL : json_incref(json_object_get(piece, "next"));
    driver->trace.complete = done && driver->crew.armed && !driver->crew.trouble;
    for (size_t i = 0; i < driver->crew.members.count; i++)
        driver->trace.complete &= !is_taking_part(driver, i) || !driver->crew.members.items[i].trace_cursor;
    stamp(piece);
    if (done || *dtf_json_string_at(piece, "events"))
        pass_on(driver, piece);
}

void dtf_tracing_end(dtf_driver *driver) {
    size_t count = driver->crew.members.count;
    if (!driver->trace.first || driver->trace.complete)
        return;
    DTF_AUTO_FREE source *sources = DTF_NEW_ARRAY(source, count);
    for (size_t i = 0; i < count; i++) {
        const dtf_member *member = &driver->crew.members.items[i];
        sources[i] = (source){member->address, .body = member->present ? member->trace_cursor : NULL};
    }
    json_auto_t *pieces = json_array();
    call_sources(driver->run, driver->crew.roster, "collect", sources, count, pieces);
    for (size_t i = 0; i < json_array_size(pieces); i++)
        pass_on(driver, json_array_get(pieces, i));
    for (size_t i = 0; i < count; i++) {
        dtf_member *member = &driver->crew.members.items[i];
        if (sources[i].status)
            dtf_run_note(driver->run, "the trace lacks the end of %s: %s", member->name, sources[i].status->message);
        dtf_status_free(sources[i].status);
        json_decref(member->trace_cursor);
        member->trace_cursor = NULL;
    }
}

// --- A sample

// A task without the run has no part in it. One that does not answer may be what holds the run up.
static dtf_status sort_out(const json_t *tasks, source *sources, const json_t *next_body, json_t *silent) {
    dtf_status refusal = DTF_OK;
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        dtf_status status = sources[i].status;
        if (status && !sources[i].reached)
            json_array_append(silent, json_object_get(json_array_get(tasks, i), "name"));
        if (status && sources[i].reached && status->code != DTF_NOT_FOUND)
            refusal = dtf_status_first(refusal, status);
        else
            dtf_status_free(status);
        sources[i] = (source){sources[i].address, .body = sources[i].body && !status ? next_body : NULL};
    }
    return refusal;
}

dtf_status dtf_sample_run(dtf_run *run, dtf_roster *roster, double seconds, json_t **sample) {
    const char *id = dtf_run_submission(run)->run;
    json_auto_t *tasks = dtf_run_tasks(run);
    size_t count = json_array_size(tasks);
    if (dtf_run_has_ended(run) || !count)
        return dtf_invalid("run %s has %s, and only a run in progress can be profiled", id,
                           dtf_run_has_ended(run) ? "ended" : "not started");
    char name[SAMPLE_NAME_LENGTH + 1];
    dtf_random_id(name, sizeof name);
    json_auto_t *cursor = json_pack("{s:s}", "name", name), *pieces = json_array(), *silent = json_array();
    json_auto_t *body = json_pack("{s:s, s:I, s:f}", "name", name, "capacity", capacity_among(count), "lease",
                                  seconds + ANSWER_SECONDS + COLLECT_SECONDS);
    DTF_AUTO_FREE source *sources = DTF_NEW_ARRAY(source, count);
    for (size_t i = 0; i < count; i++)
        sources[i] = (source){dtf_json_string_at(json_array_get(tasks, i), "address"), .body = body};
    call_sources(run, roster, "record", sources, count, NULL);
    dtf_status status = sort_out(tasks, sources, cursor, silent);
    for (double end = dtf_now() + seconds; !status && dtf_now() < end && !dtf_run_has_ended(run);)
        dtf_sleep(fmin(NAP_SECONDS, end - dtf_now()));
    call_sources(run, roster, "collect", sources, count, pieces);
    DTF_TRY(dtf_status_first(status, sort_out(tasks, sources, NULL, silent)));
    if (dtf_run_has_ended(run) && json_array_size(pieces) < count)
        return dtf_invalid("run %s ended during the sample; dtf-run --trace suits a short run", id);
    *sample = json_pack("{s:s, s:O, s:O}", "run", id, "pieces", pieces, "silent", silent);
    return DTF_OK;
}
