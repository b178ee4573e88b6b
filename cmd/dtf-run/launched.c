#include "launched.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/pool.h"
#include "base/thread.h"
#include "checkpoint/folder.h"
#include "common/exit.h"
#include "device/mpi.h"
#include "launch/ranks.h"
#include "launch/verdict.h"
#include "own_cluster.h"

static const double linger_seconds = 5;   // the chief's wait for copies that have not heard the code
static const double patience_seconds = 8; // longer than a copy takes to give up on a vanished chief
static const double look_interval = 0.2;  // an evaluator's, for a new checkpoint

static int threads_for_rank(const run_options *options, const dtf_rank *rank) {
    return rank->own_cores && !options->task.threads ? DTF_MIN(rank->own_cores, dtf_core_count())
                                                     : threads_for_one_of(options, rank->local_count);
}

// With srun's --gpus-per-task, each rank already sees only its own.
static bool has_gpus_of_its_own(void) {
    const char *resources = getenv("SLURM_TRES_PER_TASK");
    return getenv("SLURM_GPUS_PER_TASK") || (resources && strstr(resources, "gpu"));
}

static dtf_status start_task(run_session *session, dtf_rank *rank, dtf_verdict *verdict) {
    dtf_cluster_copy(&rank->cluster, &session->cluster);
    dtf_service_options options = {
        .cluster = &session->cluster,
        .credentials = &session->credentials,
        .job = rank->job,
        .index = rank->index,
        .threads = threads_for_rank(session->options, rank),
        .shares_gpus = strcmp(rank->job, "ps") != 0 && !has_gpus_of_its_own(),
        .routes = verdict ? dtf_verdict_routes : NULL,
        .context = verdict,
    };
    return dtf_service_start(&options, rank->listen_fd, &session->service);
}

static const char *chief_address(const dtf_rank *rank) {
    return dtf_cluster_find(&rank->cluster, "worker", 0)->address;
}

static int run_chief(run_session *session, dtf_rank *rank) {
    dtf_verdict *verdict = dtf_verdict_new(rank->cluster.tasks.count - 1 + (size_t)rank->evaluators);
    dtf_run_result end = {0};
    dtf_status status = start_task(session, rank, verdict);
    if (!status) {
        session_connect(session, chief_address(rank));
        status = session_run(session, &end);
    }
    int code = session_conclude(session, status, &end);
    // A signal has most likely reached the others too, and they have left.
    double linger = session_signal(session) ? look_interval : fmin(linger_seconds, session->options->timeout);
    double patience = end.step > 0 ? fmin(patience_seconds, session->options->timeout) : linger;
    if (session->service)
        dtf_verdict_post(verdict, code, linger, patience);
    session_close(session);
    dtf_verdict_free(verdict);
    return code;
}

static int run_task(run_session *session, dtf_rank *rank) {
    dtf_status status = start_task(session, rank, NULL);
    if (status)
        return dtf_finish(PROGRAM, status);
    session->watching_only = true;
    session_connect(session, chief_address(rank));
    int code = 0;
    dtf_phrase name = dtf_task_name(rank->job, rank->index);
    status = dtf_verdict_await(session->client, name.chars, &code);
    int signal = session_signal(session);
    if (!status || !signal)
        return status ? dtf_finish(PROGRAM, dtf_context(status, "%s", name.chars)) : code;
    dtf_status_free(status);
    dtf_service_leave(session->service, session->options->grace);
    return DTF_EXIT_SIGNAL + signal;
}

// --- The evaluator

// It listens for the verdict while an evaluation runs, because the chief does not wait long.
typedef struct {
    dtf_client *chief;
    dtf_phrase name;
    int code;
    dtf_status status;
    atomic_bool heard;
} listener;

static void *listen_for_verdict(void *context) {
    listener *self = context;
    self->status = dtf_verdict_await(self->chief, self->name.chars, &self->code);
    atomic_store(&self->heard, true);
    return NULL;
}

static dtf_status newest_step(const char *dir, int64_t *step) {
    dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list(dir, &entries));
    *step = entries.count ? entries.items[0].step : -1;
    dtf_checkpoint_entries_free(&entries);
    return DTF_OK;
}

static dtf_status evaluate_checkpoints(run_session *session, const listener *verdict, dtf_run_result *end) {
    DTF_TRY(start_in_process(session));
    for (int64_t evaluated = -1, newest; !session_signal(session);) {
        bool last_look = atomic_load(&verdict->heard);
        DTF_TRY(newest_step(session->options->checkpoint_dir, &newest));
        if (newest > evaluated) {
            DTF_TRY(session_run(session, end));
            evaluated = DTF_MAX(newest, end->step);
        } else if (last_look) {
            return DTF_OK;
        } else {
            dtf_sleep(look_interval);
        }
    }
    end->outcome = DTF_RUN_STOPPED;
    return DTF_OK;
}

static dtf_status plan_evaluation(run_session *session) {
    if (!session->options->checkpoint_dir || !session->plan.job->eval.present)
        return dtf_invalid("an evaluator needs --checkpoint-dir, and eval.metrics in the file");
    json_t *submission = session->plan.submission;
    session->plan.action = DTF_ACTION_EVAL;
    json_object_set_new(submission, "action", json_string("eval"));
    json_object_set_new(submission, "export", json_false());
    json_object_del(submission, "init");
    return DTF_OK;
}

static int run_evaluator(run_session *session, const dtf_rank *rank) {
    DTF_CLEANUP(dtf_client_free_at)
    dtf_client *chief = dtf_client_new(chief_address(rank), &session->credentials, session->options->timeout);
    listener verdict = {.chief = chief, .name = dtf_task_name(rank->job, rank->index)};
    pthread_t thread;
    dtf_status status = plan_evaluation(session);
    if (!status)
        status = dtf_thread_start(&thread, "dtf-verdict", listen_for_verdict, &verdict);
    if (status)
        return dtf_finish(PROGRAM, status);
    dtf_run_result end = {0};
    status = evaluate_checkpoints(session, &verdict, &end);
    bool heard = atomic_load(&verdict.heard);
    dtf_client_ask(chief, DTF_ASK_LEAVE);
    pthread_join(thread, NULL);
    if (heard)
        status = dtf_status_first(status, verdict.status);
    else
        dtf_status_free(verdict.status);
    return !status && verdict.code ? verdict.code : session_conclude(session, status, &end);
}

int run_launched(run_session *session) {
    const run_options *options = session->options;
    dtf_rank_options rank_options = {
        .launcher = options->launcher,
        .ps = (int)DTF_MAX(options->ps, 0),
        .credentials = &session->credentials,
        .timeout = options->timeout,
    };
    dtf_rank rank;
    bool sums_by_mpi = options->launcher == DTF_LAUNCHER_MPI && session->plan.action == DTF_ACTION_TRAIN &&
                       session->plan.job->train.collective == DTF_COLLECTIVE_MPI;
    dtf_status status = sums_by_mpi ? dtf_mpi_join() : DTF_OK;
    if (!status)
        status = dtf_rank_join(&rank_options, &rank);
    if (status)
        return dtf_finish(PROGRAM, status);
    int code = rank.is_chief       ? run_chief(session, &rank)
               : rank.is_evaluator ? run_evaluator(session, &rank)
                                   : run_task(session, &rank);
    dtf_cluster_free(&rank.cluster);
    if (code == 0) // leaving waits for every rank, which only a run that went well can count on
        dtf_mpi_leave();
    return code;
}
