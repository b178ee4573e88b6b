// The calls that record a run on this task. A tape is a recorder with the name that a master gave it.
#include "worker/state.h"

#include <string.h>

#include "base/clock.h"
#include "base/scheduling.h"

enum { MOST_TAPES = 8 };

// A tape that is still recording is handed over this often, which is the most that dies with the task.
static const double HAND_OVER_SECONDS = 1;

struct dtf_task_tape {
    char *name;
    char id[13]; // another process's tape of that name has another
    dtf_recorder *recorder;
    double handed_over, expires;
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

static dtf_status add_tape(dtf_task_run *run, const dtf_record_request *asked) {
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

static dtf_tape_reply *read_piece(const dtf_task_run *run, dtf_task_tape *tape, const dtf_tape_cursor *cursor) {
    dtf_tape_position at = {0};
    if (cursor->tape && strcmp(cursor->tape, tape->id) == 0)
        at = (dtf_tape_position){(size_t)cursor->events, (size_t)cursor->subjects};
    size_t events_before = at.events;
    json_auto_t *piece = dtf_recorder_read(tape->recorder, &at);
    json_object_update_new(piece, json_pack("{s:s, s:s, s:s, s:f}", "tape", tape->id, "task", run->worker->name,
                                            "clock", dtf_clock_identity().chars, "now", dtf_host_time()));
    dtf_tape_reply reply = {
        .piece = piece,
        .next = &(dtf_tape_cursor){tape->name, tape->id, (int64_t)at.events, (int64_t)at.subjects},
        .events = (int64_t)(at.events - DTF_MIN(events_before, at.events)),
        .more = dtf_json_bool_at(piece, "more"),
        .done = dtf_json_bool_at(piece, "done"),
    };
    if (!reply.more)
        tape->handed_over = dtf_now();
    return dtf_message_copy(&dtf_tape_reply_type, &reply);
}

dtf_status dtf_call_record(dtf_task_run *run, const void *message, json_t **reply) {
    (void)reply;
    pthread_mutex_lock(&run->tapes_lock);
    dtf_status status = add_tape(run, message);
    pthread_mutex_unlock(&run->tapes_lock);
    return status;
}

dtf_status dtf_call_collect(dtf_task_run *run, const void *message, json_t **reply) {
    const dtf_tape_cursor *cursor = message;
    pthread_mutex_lock(&run->tapes_lock);
    dtf_task_tape *tape = find_tape(run, cursor->name);
    if (tape) {
        dtf_recorder_stop(tape->recorder);
        DTF_AUTO_MESSAGE dtf_tape_reply *piece = read_piece(run, tape, cursor);
        *reply = dtf_tape_reply_write(piece);
        tape->expires = piece->done ? 0 : tape->expires;
        free_tapes(run, false);
    }
    pthread_mutex_unlock(&run->tapes_lock);
    return *reply ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "%s has no such recording", run->worker->name);
}

dtf_tape_reply *dtf_tapes_hand_over(dtf_task_run *run, const dtf_tape_cursor *cursor) {
    if (pthread_mutex_trylock(&run->tapes_lock) != 0) // a heartbeat waits for nothing
        return NULL;
    dtf_task_tape *tape = find_tape(run, cursor->name);
    bool due = tape && (dtf_recorder_is_done(tape->recorder) || dtf_now() > tape->handed_over + HAND_OVER_SECONDS);
    dtf_tape_reply *piece = due ? read_piece(run, tape, cursor) : NULL;
    pthread_mutex_unlock(&run->tapes_lock);
    if (piece && piece->more)
        dtf_outbox_wake(&run->outbox);
    return piece;
}

void dtf_tapes_drop(dtf_task_run *run) {
    pthread_mutex_lock(&run->tapes_lock);
    free_tapes(run, true);
    pthread_mutex_unlock(&run->tapes_lock);
}
