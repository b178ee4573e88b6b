// The calls that record a run on this task. A tape is a recorder with the name that a master gave it.
#include "worker/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/scheduling.h"

enum { MOST_TAPES = 8, MOST_EVENTS = 1 << 20 };

// A tape that is still recording is handed over this often, which is the most that dies with the task.
static const double HAND_OVER_SECONDS = 1;

struct dtf_task_tape {
    char *name;
    char id[13]; // another process's tape of that name has another
    dtf_recorder *recorder;
    double handed_over, expires;
};

typedef struct {
    const char *name;
    int64_t first, last, capacity;
    double lease;
} tape_request;

static const dtf_field request_fields[] = {
    {DTF_FIELD(tape_request, name, STRING), .required = true},
    {DTF_FIELD(tape_request, first, INT), .max = 4e18},
    {DTF_FIELD(tape_request, last, INT), .fallback = 4e18, .max = 4e18},
    {DTF_FIELD(tape_request, capacity, INT), .required = true, .min = 1, .max = MOST_EVENTS},
    {DTF_FIELD(tape_request, lease, REAL), .fallback = 1e12, .max = 1e12},
    {0},
};

// The static functions need the tapes' lock.
static dtf_task_tape *find_tape(const dtf_task_run *run, const char *name) {
    DTF_EACH (tape, &run->tapes)
        if (strcmp((*tape)->name, name) == 0)
            return *tape;
    return NULL;
}

static void free_tapes(dtf_task_run *run, bool all) {
    for (size_t i = run->tapes.count; i-- > 0;) {
        dtf_task_tape *tape = run->tapes.items[i];
        if (!all && dtf_now() < tape->expires)
            continue;
        run->tapes.items[i] = run->tapes.items[--run->tapes.count];
        dtf_recorder_free(tape->recorder);
        free(tape->name);
        free(tape);
    }
}

static dtf_status add_tape(dtf_task_run *run, const tape_request *asked) {
    DTF_TRY(dtf_task_run_check_alive(run));
    free_tapes(run, false);
    if (find_tape(run, asked->name))
        return DTF_OK;
    if (run->tapes.count == MOST_TAPES)
        return dtf_invalid("%s is making %d recordings of the run already", run->worker->name, MOST_TAPES);
    dtf_recorder *recorder = NULL;
    DTF_TRY(dtf_recorder_start(&run->recorders, (dtf_recording){asked->first, asked->last, (size_t)asked->capacity},
                               &recorder));
    dtf_task_tape *tape = DTF_NEW(dtf_task_tape);
    *tape = (dtf_task_tape){dtf_strdup(asked->name), "", recorder, dtf_now(), dtf_now() + asked->lease};
    dtf_random_id(tape->id, sizeof tape->id);
    DTF_PUSH(&run->tapes, tape);
    return DTF_OK;
}

// `cursor` is the "next" of an earlier piece, or has only the name.
static json_t *read_piece(const dtf_task_run *run, dtf_task_tape *tape, const json_t *cursor) {
    dtf_tape_position at = {0};
    if (strcmp(dtf_json_string_at(cursor, "tape"), tape->id) == 0)
        at = (dtf_tape_position){(size_t)DTF_MAX(dtf_json_int_at(cursor, "events"), 0),
                                 (size_t)DTF_MAX(dtf_json_int_at(cursor, "subjects"), 0)};
    json_t *piece = dtf_recorder_read(tape->recorder, &at);
    json_t *next = json_pack("{s:s, s:s, s:I, s:I}", "name", tape->name, "tape", tape->id, "events",
                             (json_int_t)at.events, "subjects", (json_int_t)at.subjects);
    json_object_update_new(piece, json_pack("{s:s, s:s, s:s, s:o, s:f}", "tape", tape->id, "task", run->worker->name,
                                            "clock", dtf_clock_identity().chars, "next", next, "now", dtf_host_time()));
    if (!dtf_json_bool_at(piece, "more"))
        tape->handed_over = dtf_now();
    return piece;
}

dtf_status dtf_call_record(dtf_task_run *run, json_t *body, json_t **reply) {
    (void)reply;
    tape_request asked = {0};
    DTF_TRY(dtf_fields_parse(request_fields, body, &asked));
    pthread_mutex_lock(&run->tapes_lock);
    dtf_status status = add_tape(run, &asked);
    pthread_mutex_unlock(&run->tapes_lock);
    return status;
}

dtf_status dtf_call_collect(dtf_task_run *run, json_t *body, json_t **reply) {
    pthread_mutex_lock(&run->tapes_lock);
    dtf_task_tape *tape = find_tape(run, dtf_json_string_at(body, "name"));
    if (tape) {
        dtf_recorder_stop(tape->recorder);
        *reply = read_piece(run, tape, body);
        tape->expires = dtf_json_bool_at(*reply, "done") ? 0 : tape->expires;
        free_tapes(run, false);
    }
    pthread_mutex_unlock(&run->tapes_lock);
    return *reply ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "%s has no such recording", run->worker->name);
}

void dtf_tapes_add_to_poll(dtf_task_run *run, const json_t *cursor, json_t *news) {
    if (!cursor || pthread_mutex_trylock(&run->tapes_lock) != 0) // a heartbeat waits for nothing
        return;
    dtf_task_tape *tape = find_tape(run, dtf_json_string_at(cursor, "name"));
    if (tape && (dtf_recorder_is_done(tape->recorder) || dtf_now() > tape->handed_over + HAND_OVER_SECONDS))
        json_object_set_new(news, "piece", read_piece(run, tape, cursor));
    pthread_mutex_unlock(&run->tapes_lock);
    if (dtf_json_bool_at(json_object_get(news, "piece"), "more"))
        dtf_outbox_wake(&run->outbox);
}

void dtf_tapes_drop(dtf_task_run *run) {
    pthread_mutex_lock(&run->tapes_lock);
    free_tapes(run, true);
    pthread_mutex_unlock(&run->tapes_lock);
}
