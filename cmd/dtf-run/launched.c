#include "launched.h"

#include <math.h>
#include <string.h>

#include "common/exit.h"
#include "cpu/cpu.h"
#include "device/gpus.h"
#include "device/mpi.h"
#include "evaluator.h"
#include "launch/ranks.h"
#include "launch/verdict.h"

static const double linger_seconds = 5;   // the chief's wait for copies that have not heard the code
static const double patience_seconds = 8; // longer than a copy takes to give up on a vanished chief
static const double signalled_linger_seconds = 0.2;

static bool variable_has(const char *name, const char *word) {
    const char *value = getenv(name);
    return value && strstr(value, word);
}

// Under TF_CONFIG no copy knows what the others see. With srun's --gpus-per-task, each sees only its own, unless
// --gpu-bind=none shows it all.
static bool seems_to_share_gpus(const dtf_rank *rank) {
    bool allotted = getenv("SLURM_GPUS_PER_TASK") || variable_has("SLURM_TRES_PER_TASK", "gpu");
    bool unbound = variable_has("SLURM_GPU_BIND", "none") || variable_has("SLURM_TRES_BIND", "none");
    return strcmp(rank->job, "ps") != 0 && (!allotted || unbound);
}

static dtf_status start_task(run_session *session, dtf_rank *rank, dtf_verdict *verdict) {
    dtf_cluster_copy(&rank->cluster, &session->cluster);
    dtf_service_options options = {
        .cluster = &session->cluster,
        .credentials = &session->credentials,
        .job = rank->job,
        .index = rank->index,
        .threads = session->options->task.threads ? (int)session->options->task.threads : rank->cores,
        .shares_gpus = !rank->gpu_sharers && seems_to_share_gpus(rank),
        .gpu_place = rank->gpu_place,
        .gpu_sharers = rank->gpu_sharers,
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
    double linger =
        session_signal(session) ? signalled_linger_seconds : fmin(linger_seconds, session->options->timeout);
    double patience = end.step > 0 ? fmin(patience_seconds, session->options->timeout) : linger;
    dtf_ending ending = {code, end.step, checkpoint_fingerprint(session->options->checkpoint_dir, end.step)};
    if (session->service)
        dtf_verdict_post(verdict, &ending, linger, patience);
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
    dtf_ending ending = {0};
    dtf_phrase name = dtf_task_name(rank->job, rank->index);
    status = dtf_verdict_await(session->client, name.chars, &ending);
    int signal = session_signal(session);
    if (!status || !signal)
        return status ? dtf_finish(PROGRAM, dtf_context(status, "%s", name.chars)) : ending.code;
    dtf_status_free(status);
    dtf_service_leave(session->service, session->options->grace);
    return DTF_EXIT_SIGNAL + signal;
}

int run_launched(run_session *session) {
    const run_options *options = session->options;
    dtf_rank_options rank_options = {
        .launcher = options->launcher,
        .ps = (int)DTF_MAX(options->ps, 0),
        .credentials = &session->credentials,
        .timeout = options->timeout,
        .cores = dtf_machine_cores(),
        .gpus = options->launcher == DTF_LAUNCHER_TF_CONFIG ? 0 : dtf_find_gpus(&dtf_cpu_backend)->identity,
    };
    dtf_rank rank;
    bool sums_by_mpi = options->launcher == DTF_LAUNCHER_MPI && session->plan.action == DTF_ACTION_TRAIN &&
                       session->plan.job->train.collective == DTF_COLLECTIVE_MPI;
    dtf_status status = sums_by_mpi ? dtf_mpi_join() : DTF_OK;
    if (!status)
        status = dtf_rank_join(&rank_options, &rank);
    if (status)
        return dtf_finish(PROGRAM, status);
    int code = rank.is_chief ? run_chief(session, &rank)
               : rank.is_evaluator
                   ? run_evaluator(session, chief_address(&rank), dtf_task_name(rank.job, rank.index).chars)
                   : run_task(session, &rank);
    dtf_cluster_free(&rank.cluster);
    if (code == 0) // leaving waits for every rank, which only a run that went well can count on
        dtf_mpi_leave();
    return code;
}
