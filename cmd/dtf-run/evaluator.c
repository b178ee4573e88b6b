#include "evaluator.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/folder.h"
#include "common/exit.h"
#include "launch/verdict.h"
#include "own_cluster.h"

static const double look_interval = 0.2; // for a new checkpoint

// The manifest has the checksums of all values.
dtf_phrase checkpoint_fingerprint(const char *dir, int64_t step) {
    dtf_checkpoint_entries entries = {0};
    dtf_checkpoint *checkpoint = NULL;
    if (dir)
        dtf_status_free(dtf_checkpoint_list(dir, &entries));
    DTF_EACH (entry, &entries)
        if (entry->step == step && !checkpoint)
            dtf_status_free(dtf_checkpoint_open(entry->path, &checkpoint));
    DTF_AUTO_FREE char *manifest = checkpoint ? json_dumps(checkpoint->manifest, JSON_COMPACT) : NULL;
    dtf_phrase fingerprint = {""};
    if (manifest)
        (void)snprintf(fingerprint.chars, sizeof fingerprint.chars, "%016" PRIx64,
                       dtf_hash_bytes(manifest, strlen(manifest)));
    dtf_checkpoint_close(checkpoint);
    dtf_checkpoint_entries_free(&entries);
    return fingerprint;
}

// It listens for the verdict while an evaluation runs, because the chief does not wait long.
typedef struct {
    dtf_client *chief;
    const char *name;
    dtf_ending ending;
    dtf_status status;
    atomic_bool heard;
} listener;

static void *listen_for_verdict(void *context) {
    listener *self = context;
    self->status = dtf_verdict_await(self->chief, self->name, &self->ending);
    atomic_store(&self->heard, true);
    return NULL;
}

typedef struct {
    run_session *session;
    const char *dir;
    dtf_run_result end;   // of the latest evaluation
    dtf_phrase evaluated; // its checkpoint's fingerprint
    int64_t newest_seen;  // -1 at first
} evaluator;

static dtf_status newest_step(const char *dir, int64_t *step) {
    dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list(dir, &entries));
    *step = entries.count ? entries.items[0].step : -1;
    dtf_checkpoint_entries_free(&entries);
    return DTF_OK;
}

// One that is replaced meanwhile must not pass for evaluated, so the fingerprint is taken first where that can be.
static dtf_status evaluate(evaluator *self, int64_t expected_step) {
    self->evaluated = checkpoint_fingerprint(self->dir, expected_step);
    DTF_TRY(session_run(self->session, &self->end));
    if (self->end.step != expected_step)
        self->evaluated = checkpoint_fingerprint(self->dir, self->end.step);
    self->newest_seen = DTF_MAX(expected_step, self->end.step);
    return DTF_OK;
}

static dtf_status follow_folder(evaluator *self, const listener *verdict) {
    for (int64_t newest; !session_signal(self->session);) {
        bool last_look = atomic_load(&verdict->heard);
        DTF_TRY(newest_step(self->dir, &newest));
        if (newest > self->newest_seen)
            DTF_TRY(evaluate(self, newest));
        else if (last_look)
            break;
        else
            dtf_sleep(look_interval);
    }
    return DTF_OK;
}

static dtf_status lacks_last(const evaluator *self, const dtf_ending *chief) {
    DTF_AUTO_FREE char *seen = self->newest_seen < 0
                                   ? dtf_strdup("has shown none")
                                   : dtf_format("shows a different one, of step %" PRId64, self->end.step);
    if (!*chief->checkpoint.chars)
        return dtf_fail(DTF_FAILED,
                        "the chief ended at step %" PRId64 " without a checkpoint, and %s %s; give both the same "
                        "--checkpoint-dir",
                        chief->step, self->dir, seen);
    return dtf_fail(DTF_FAILED,
                    "the chief's last checkpoint is of step %" PRId64 ", but %s %s; --checkpoint-dir must be a folder "
                    "that the evaluator shares with the chief",
                    chief->step, self->dir, seen);
}

// A network's file system may show it late.
static dtf_status evaluate_last(evaluator *self, const dtf_ending *chief) {
    const char *wanted = chief->checkpoint.chars;
    if (!*wanted)
        return lacks_last(self, chief);
    if (strcmp(self->evaluated.chars, wanted) == 0)
        return DTF_OK;
    double deadline = dtf_now() + self->session->options->timeout;
    while (strcmp(checkpoint_fingerprint(self->dir, chief->step).chars, wanted) != 0) {
        if (session_signal(self->session))
            return DTF_OK;
        if (dtf_now() >= deadline)
            return lacks_last(self, chief);
        dtf_sleep(look_interval);
    }
    DTF_TRY(evaluate(self, chief->step));
    return session_signal(self->session) || strcmp(self->evaluated.chars, wanted) == 0 ? DTF_OK
                                                                                       : lacks_last(self, chief);
}

static dtf_status evaluate_checkpoints(evaluator *self, const listener *verdict) {
    DTF_TRY(start_in_process(self->session));
    DTF_TRY(follow_folder(self, verdict));
    if (atomic_load(&verdict->heard) && !verdict->status && verdict->ending.code == 0 && !session_signal(self->session))
        DTF_TRY(evaluate_last(self, &verdict->ending));
    if (session_signal(self->session))
        self->end.outcome = DTF_RUN_STOPPED;
    return DTF_OK;
}

static dtf_status plan_evaluation(run_session *session) {
    if (!session->options->checkpoint_dir || !session->plan.job->eval.present)
        return dtf_invalid("an evaluator needs --checkpoint-dir, and eval.metrics in the file");
    json_t *submission = session->plan.submission;
    session->plan.action = DTF_ACTION_EVAL;
    json_object_set_new(submission, "action", json_string("eval"));
    json_object_set_new(submission, "export", json_false());
    json_object_set_new(submission, "newest", json_true());
    json_object_del(submission, "init");
    return DTF_OK;
}

int run_evaluator(run_session *session, const char *chief_address, const char *name) {
    DTF_CLEANUP(dtf_client_free_at)
    dtf_client *chief = dtf_client_new(chief_address, &session->credentials, session->options->timeout);
    listener verdict = {.chief = chief, .name = name};
    pthread_t thread;
    dtf_status status = plan_evaluation(session);
    if (!status)
        status = dtf_thread_start(&thread, "dtf-verdict", listen_for_verdict, &verdict);
    if (status)
        return dtf_finish(PROGRAM, status);
    evaluator self = {session, session->options->checkpoint_dir, .newest_seen = -1};
    status = evaluate_checkpoints(&self, &verdict);
    bool heard = atomic_load(&verdict.heard);
    dtf_client_ask(chief, DTF_ASK_LEAVE);
    pthread_join(thread, NULL);
    if (heard)
        status = dtf_status_first(status, verdict.status);
    else
        dtf_status_free(verdict.status);
    return !status && verdict.ending.code ? verdict.ending.code : session_conclude(session, status, &self.end);
}
