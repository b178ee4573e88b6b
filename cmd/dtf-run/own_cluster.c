#include "own_cluster.h"

#include <string.h>
#include <unistd.h>

#include "base/pool.h"
#include "console.h"
#include "net/socket.h"

int threads_for_one_of(const run_options *options, int sharers) {
    return options->task.threads ? (int)options->task.threads : DTF_MAX(dtf_core_count() / sharers, 1);
}

static dtf_status describe_lone_worker(int listen_fd, dtf_cluster *cluster) {
    dtf_address bound;
    DTF_TRY(dtf_bound_address(listen_fd, &bound));
    return dtf_cluster_add(cluster, "worker", 0, dtf_address_text(&bound).chars);
}

dtf_status start_in_process(run_session *session) {
    int fd;
    DTF_TRY(dtf_listen("127.0.0.1:0", &fd));
    dtf_status status = describe_lone_worker(fd, &session->cluster);
    if (status) {
        close(fd);
        return status;
    }
    dtf_service_options options = {
        .cluster = &session->cluster,
        .credentials = &session->credentials,
        .job = "worker",
        .threads = threads_for_one_of(session->options, 1),
    };
    DTF_TRY(dtf_service_start(&options, fd, &session->service));
    session_connect(session, dtf_service_address(session->service));
    return DTF_OK;
}

// The run may outlive a worker that keeps dying, but no other task.
static void on_death(void *context, const dtf_local_death *death) {
    run_session *session = context;
    if (session_signal(session) && !death->restarted)
        return;
    console_note("%s %s%s", death->name, death->how,
                 death->restarted ? ", and is started again"
                 : death->gave_up ? ", and keeps dying"
                                  : "");
    bool is_worker = strstr(death->name, "/job:worker/") != NULL;
    if (!death->restarted && (!is_worker || session->options->workers <= 1))
        session_abort(session, dtf_fail(DTF_UNAVAILABLE, "gave up on %s, which %s", death->name, death->how));
}

dtf_status start_local_tasks(run_session *session) {
    const run_options *options = session->options;
    int workers = (int)DTF_MAX(options->workers, 1);
    DTF_AUTO_FREE char *threads = dtf_format("--threads=%d", threads_for_one_of(options, workers));
    DTF_AUTO_FREE char *transport = dtf_format("--transport=%s", dtf_transport_names[options->task.transport]);
    DTF_AUTO_FREE char *grace = dtf_format("--grace=%g", options->grace);
    DTF_AUTO_FREE char *tls = options->access.tls_dir ? dtf_format("--tls=%s", options->access.tls_dir) : NULL;
    const char *const arguments[] = {threads, transport, grace, tls, NULL};
    dtf_local_options local_options = {
        .ps = (int)DTF_MAX(options->ps, 0),
        .workers = workers,
        .credentials = &session->credentials,
        .ps_arguments = arguments,
        .worker_arguments = arguments,
        .master_arguments = arguments,
        .restart = true,
        .outlive_caller = session->plan.action == DTF_ACTION_TRAIN && options->checkpoint_dir,
        .on_death = on_death,
        .context = session,
    };
    dtf_local *local;
    DTF_TRY(dtf_local_start(&local_options, &local));
    pthread_mutex_lock(&session->lock);
    session->local = local;
    pthread_mutex_unlock(&session->lock);
    session_connect(session, dtf_local_master_address(local));
    return DTF_OK;
}
