#include "server.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "exit.h"
#include "launch/listen.h"
#include "launch/local.h"
#include "launch/membership.h"
#include "launch/service.h"
#include "net/socket.h"
#include "process.h"
#include "task_flags.h"

static const double resolve_pause = 0.2;
static const double orphan_seconds = 2; // after the grace, for closing down

typedef struct {
    const char *cluster_spec, *ps_hosts, *worker_hosts, *job, *listen, *join;
    int64_t index, listen_fd, parent_fd; // -1 if not given
    double grace, timeout;
    dtf_task_flags task;
    dtf_credential_options access;
} server_flags;

static const dtf_flag cluster_flags[] = {
    {DTF_FLAG("cluster_spec", server_flags, cluster_spec, STRING), .value = "SPEC",
     .help = "'ps|HOST:PORT,worker|A;B', JSON, or a file (TF_CONFIG)"},
    {DTF_FLAG("ps_hosts", server_flags, ps_hosts, STRING), .value = "A,B", .help = "the ps tasks, in place of a spec"},
    {DTF_FLAG("worker_hosts", server_flags, worker_hosts, STRING), .value = "A,B", .help = "and the workers"},
    {0},
};

static const dtf_flag role_flags[] = {
    {DTF_FLAG("job_name", server_flags, job, STRING), .value = "JOB", .help = "this task's job"},
    {DTF_FLAG("task_index", server_flags, index, INT), .alias = "task_id", .max = INT_MAX, .value = "N",
     .help = "its index in the job (0); also --task_id"},
    {0},
};

static const dtf_flag join_flags[] = {
    {DTF_FLAG("join", server_flags, join, STRING), .value = "MASTER", .help = "be a new worker of a running cluster"},
    {0},
};

static const dtf_flag serving_flags[] = {
    {DTF_FLAG("listen", server_flags, listen, STRING), .value = "HOST:PORT", .help = "the address to bind"},
    {DTF_FLAG("task", server_flags, task, GROUP), .group = dtf_task_flag_group},
    {DTF_FLAG("grace", server_flags, grace, SECONDS), .value = "SECONDS",
     .help = "the wait for a checkpoint after a signal (25)"},
    {DTF_FLAG("timeout", server_flags, timeout, SECONDS), .value = "SECONDS",
     .help = "the wait for a host's name, or a master to join (60)"},
    {DTF_FLAG("access", server_flags, access, GROUP), .group = dtf_credential_flag_group},
    {DTF_FLAG("listen-fd", server_flags, listen_fd, INT), .max = INT_MAX, .hidden = true},
    {DTF_FLAG("parent-fd", server_flags, parent_fd, INT), .max = INT_MAX, .hidden = true},
    {0},
};

typedef struct {
    const dtf_server_program *program;
    server_flags flags;
    dtf_credentials credentials;
    dtf_cluster cluster;
    dtf_device_name named;        // by TF_CONFIG
    const dtf_cluster_task *task; // NULL for a master alone
    dtf_service *service;

    pthread_mutex_t lock; // for all below
    pthread_cond_t changed;
    bool serving, shut_down;
    int signal, interruptions;
} server;

// --- Which task this is

// A TF_CONFIG names the task too, unless flags do.
static dtf_status read_cluster(server *self) {
    server_flags *flags = &self->flags;
    dtf_device_name *named = &self->named;
    const char *tf_config = getenv("TF_CONFIG");
    if (flags->cluster_spec && (flags->ps_hosts || flags->worker_hosts))
        return dtf_invalid("give either --cluster_spec, or --ps_hosts and --worker_hosts, but not both");
    if (flags->cluster_spec)
        return dtf_context(dtf_cluster_load(flags->cluster_spec, &self->cluster), "--cluster_spec");
    if (flags->ps_hosts || flags->worker_hosts)
        return dtf_cluster_from_hosts(flags->ps_hosts, flags->worker_hosts, &self->cluster);
    if (!tf_config || !*tf_config)
        return dtf_invalid("no cluster was given: use --cluster_spec, --ps_hosts with --worker_hosts, or TF_CONFIG");
    DTF_TRY(dtf_cluster_from_tf_config(tf_config, &self->cluster, named));
    if (!flags->job && named->job[0])
        flags->job = named->job;
    if (flags->index < 0 && named->has_task)
        flags->index = named->task;
    return DTF_OK;
}

static dtf_status find_self(server *self) {
    DTF_TRY(read_cluster(self));
    const server_flags *flags = &self->flags;
    DTF_EACH (task, &self->cluster.tasks)
        if (strcmp(strrchr(task->address, ':'), ":0") == 0)
            return dtf_invalid("the cluster spec has %s at %s, where nobody could find it: give it a port", task->name,
                               task->address);
    if (self->program->default_job)
        return dtf_cluster_require(&self->cluster, flags->job ? flags->job : self->program->default_job,
                                   (int)DTF_MAX(flags->index, 0), &self->task);
    if (!flags->listen && flags->listen_fd < 0)
        return dtf_invalid("give the address to serve on with --listen HOST:PORT");
    return DTF_OK;
}

// A task that cannot bind its address has often been given another task's index, or none.
static dtf_status listen_once(const server *self, int *fd) {
    if (self->flags.listen)
        return dtf_listen(self->flags.listen, fd);
    return dtf_context(dtf_listen_as_task(&self->cluster, self->task, fd), "%s%s", self->task->name,
                       self->flags.index < 0 ? " (as no --task_index was given)" : "");
}

// A container's name may not resolve yet, or may still lead to the one that it replaces.
static dtf_status bind_address(const server *self, int *fd) {
    double deadline = dtf_now() + self->flags.timeout;
    for (bool told = false;; told = true) {
        dtf_status status = listen_once(self, fd);
        if (!status || status->code != DTF_UNAVAILABLE || dtf_now() >= deadline)
            return status;
        if (!told)
            dtf_complain(self->program->program, "%s; trying for %s", status->message,
                         dtf_duration_text(self->flags.timeout).chars);
        dtf_status_free(status);
        dtf_sleep(resolve_pause);
    }
}

static dtf_status take_place(server *self, int *fd) {
    const server_flags *flags = &self->flags;
    if (flags->join &&
        (flags->cluster_spec || flags->ps_hosts || flags->worker_hosts || flags->job || flags->index >= 0))
        return dtf_invalid("with --join, the master gives the cluster, the job and the index: leave their flags out");
    if (!flags->join)
        DTF_TRY(find_self(self));
    DTF_TRY(dtf_credentials_load(&flags->access, &self->credentials));
    if (flags->join)
        return dtf_context(dtf_service_join(flags->join, flags->listen, &self->credentials, flags->timeout,
                                            &self->cluster, &self->task, fd),
                           "--join");
    *fd = (int)flags->listen_fd;
    return *fd < 0 ? bind_address(self, fd) : DTF_OK;
}

// --- Serving

static void on_signal(void *context, int number) {
    server *self = context;
    if (number == SIGPIPE && dtf_local_is_dismissed((int)self->flags.parent_fd))
        _exit(0);
    if (number == SIGPIPE) // the parent has died, and nobody is left to end this process if it hangs
        dtf_end_process_within(self->flags.grace + orphan_seconds);
    // A terminal sends SIGINT to the parent too, which then stops the run in good order.
    if (number == SIGUSR1 || (number == SIGINT && self->flags.parent_fd >= 0))
        return;
    pthread_mutex_lock(&self->lock);
    self->interruptions += dtf_signal_can_insist(number);
    if (self->interruptions > 1 || !self->serving)
        _exit(DTF_EXIT_SIGNAL + number);
    if (!self->signal)
        self->signal = number;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void on_shutdown(void *context) {
    server *self = context;
    pthread_mutex_lock(&self->lock);
    self->shut_down = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

static void on_refusal(void *context, const char *reason) {
    const server *self = context;
    dtf_complain(self->program->program, "the master at %s no longer takes this worker: %s", self->flags.join, reason);
}

// `*signal` is the one that ended it, if any.
static dtf_status serve(server *self, int *signal) {
    int fd;
    DTF_TRY(take_place(self, &fd));
    dtf_service_options options = {
        .cluster = &self->cluster,
        .credentials = &self->credentials,
        .job = self->task ? self->task->job : NULL,
        .index = self->task ? self->task->index : 0,
        .threads = (int)self->flags.task.threads,
        .shares_gpus = self->flags.parent_fd >= 0 && self->task && strcmp(self->task->job, "ps") != 0,
        .on_shutdown = on_shutdown,
        .context = self,
    };
    DTF_TRY(dtf_service_start(&options, fd, &self->service));
    dtf_membership *membership = NULL;
    if (self->flags.join)
        DTF_TRY(dtf_membership_start(
            &(dtf_membership_options){self->flags.join, self->task, &self->credentials, on_refusal, self},
            &membership));
    pthread_mutex_lock(&self->lock);
    self->serving = true;
    if (self->flags.parent_fd < 0)
        dtf_complain(self->program->program, "%s is listening on %s", self->task ? self->task->name : "the master",
                     self->task && self->flags.listen && !self->flags.join ? self->flags.listen
                                                                           : dtf_service_address(self->service));
    while (!self->signal && !self->shut_down)
        pthread_cond_wait(&self->changed, &self->lock);
    *signal = self->signal;
    pthread_mutex_unlock(&self->lock);
    dtf_membership_stop(membership);
    dtf_service_leave(self->service, self->flags.grace);
    return DTF_OK;
}

static dtf_status parse_flags(const dtf_server_program *program, int argc, char **argv, server_flags *flags,
                              dtf_arguments *arguments) {
    const dtf_flag table[] = {
        {.name = "cluster", .kind = DTF_FLAG_GROUP, .group = cluster_flags},
        {.name = "role", .kind = DTF_FLAG_GROUP, .group = program->default_job ? role_flags : NULL},
        {.name = "join", .kind = DTF_FLAG_GROUP, .group = program->can_join ? join_flags : NULL},
        {.name = "serving", .kind = DTF_FLAG_GROUP, .group = serving_flags},
        {0},
    };
    dtf_command command = {
        .program = program->program,
        .usage = "[FLAG...]",
        .summary = program->summary,
        .example = program->example,
        .flags = table,
    };
    *flags = (server_flags){
        .index = -1, .listen_fd = -1, .parent_fd = -1, .grace = DTF_DEFAULT_GRACE, .timeout = DTF_DEFAULT_TIMEOUT};
    return dtf_flags_parse(&command, argc, argv, flags, arguments);
}

int dtf_server_main(const dtf_server_program *program, int argc, char **argv) {
    dtf_prepare_process();
    server self = {.program = program, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    dtf_arguments arguments;
    dtf_status status = parse_flags(program, argc, argv, &self.flags, &arguments);
    if (status || arguments.answered)
        return dtf_finish(program->program, status);
    if (self.flags.task.cache_dir)
        setenv("DTF_CACHE_DIR", self.flags.task.cache_dir, 1);

    int signal = 0;
    dtf_signal_watch *watch;
    status = dtf_signal_watch_start((int)self.flags.parent_fd, on_signal, &self, &watch);
    if (!status)
        status = serve(&self, &signal);
    dtf_service_free(self.service);
    dtf_signal_watch_stop(watch);
    dtf_cluster_free(&self.cluster);
    dtf_credentials_free(&self.credentials);
    return signal ? DTF_EXIT_SIGNAL + signal : dtf_finish(program->program, status);
}
