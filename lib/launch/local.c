// One thread, the supervisor, starts and reaps every child, because a child's parent-death signal comes when the thread
// that forked it ends. It keeps each listening socket, so that a restarted child has the same address, and serves the
// connections that came meanwhile.
#include "launch/local.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "device/installed.h"
#include "net/socket.h"

enum { CHILD_LISTEN_FD = 3, CHILD_PARENT_FD = 4, DEFAULT_EARLY_DEATHS = 10, EXIT_CANNOT_RUN = 127 };

static const double early_seconds = 2;    // a death sooner after the start is an early one
static const double parting_seconds = 1;  // between closing the children's pipe and killing them
static const double look_interval = 0.01; // where the kernel gives no pidfd

typedef DTF_VEC(char *) string_list;

typedef struct {
    const char *name;
    string_list argv;
    int listen_fd, pid_fd;
    pid_t pid; // 0 when not running
    double started;
    int early_deaths;
} child;

struct dtf_local {
    dtf_local_options options;
    dtf_arena arena;
    dtf_cluster cluster;
    const char *master_address;
    DTF_VEC(child) children; // as the cluster's tasks, then the master
    string_list environment;
    int null_fd, pipe_fds[2]; // a byte in the pipe, which nobody reads, tells the children, and the supervisor, to stop
    atomic_bool restart;

    pthread_t supervisor;
    bool supervised;
    pthread_barrier_t all_started;
    dtf_status start_error;
};

static void close_and_forget(int *fd) {
    dtf_close_at(fd);
    *fd = -1;
}

// --- The supervisor

// Between fork and exec, so only async-signal-safe calls.
static _Noreturn void become(const dtf_local *local, const child *self, pid_t parent) {
    // One that outlives the caller learns of its death from the pipe, and only needs waking if it is stopped.
    if (prctl(PR_SET_PDEATHSIG, local->options.outlive_caller ? SIGCONT : SIGKILL) != 0 || getppid() != parent)
        _exit(EXIT_CANNOT_RUN);
    // Each is first moved out of the way, as it may sit where another belongs.
    const int targets[] = {STDIN_FILENO, STDOUT_FILENO, CHILD_LISTEN_FD, CHILD_PARENT_FD};
    int sources[] = {local->null_fd, local->null_fd, self->listen_fd, local->pipe_fds[0]};
    for (size_t i = 0; i < DTF_COUNT(sources); i++)
        sources[i] = fcntl(sources[i], F_DUPFD_CLOEXEC, CHILD_PARENT_FD + 1);
    for (size_t i = 0; i < DTF_COUNT(sources); i++)
        if (dup2(sources[i], targets[i]) < 0)
            _exit(EXIT_CANNOT_RUN);
    close_range(CHILD_PARENT_FD + 1, ~0U, 0); // what libraries left open
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action; // the caller's handlers must not run here, but what it ignores (nohup) stays ignored
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN && action.sa_handler != SIG_DFL)
            (void)signal(number, SIG_DFL);
    }
    // These go to a whole group, and the caller then needs its children for a checkpoint.
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGUSR2, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(self->argv.items[0], self->argv.items, local->environment.items);
    _exit(EXIT_CANNOT_RUN);
}

static dtf_status spawn(dtf_local *local, child *self) {
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot start %s", self->name);
    if (pid == 0)
        become(local, self, parent);
    self->pid = pid;
    self->pid_fd = (int)syscall(SYS_pidfd_open, pid, 0);
    self->started = dtf_now();
    return DTF_OK;
}

// True if the child has ended; `how` then says in what way.
static bool reap(child *self, int flags, dtf_phrase *how) {
    int ending = 0;
    pid_t result = self->pid ? waitpid(self->pid, &ending, flags) : 0;
    if (result == 0)
        return false;
    if (result < 0) // with SIGCHLD ignored, the kernel keeps no status
        (void)snprintf(how->chars, sizeof how->chars, "ended");
    else if (WIFSIGNALED(ending))
        (void)snprintf(how->chars, sizeof how->chars, "was killed by signal %d (%s)", WTERMSIG(ending),
                       strsignal(WTERMSIG(ending)));
    else
        (void)snprintf(how->chars, sizeof how->chars, "exited with code %d", WEXITSTATUS(ending));
    self->pid = 0;
    close_and_forget(&self->pid_fd);
    return true;
}

static void handle_death(dtf_local *local, child *self, const char *how) {
    self->early_deaths = dtf_now() - self->started < early_seconds ? self->early_deaths + 1 : 0;
    dtf_local_death death = {.name = self->name, .how = how};
    if (atomic_load(&local->restart)) {
        death.gave_up = self->early_deaths >= local->options.max_early_deaths;
        if (!death.gave_up)
            dtf_status_free(spawn(local, self));
        death.restarted = self->pid != 0;
    }
    if (!death.restarted) {
        shutdown(self->listen_fd, SHUT_RDWR); // at once, though a child between fork and exec still holds a copy
        close_and_forget(&self->listen_fd);
    }
    if (local->options.on_death)
        local->options.on_death(local->options.context, &death);
}

// Waits until a child may have ended. True if `stop_fd` says to stop.
static bool await_children(const dtf_local *local, int stop_fd, double deadline) {
    DTF_AUTO_FREE DTF_VEC(struct pollfd) wanted = {0};
    DTF_PUSH(&wanted, (struct pollfd){.fd = stop_fd, .events = POLLIN});
    DTF_EACH (each, &local->children) {
        DTF_PUSH(&wanted, (struct pollfd){.fd = each->pid_fd, .events = POLLIN});
        if (each->pid && each->pid_fd < 0)
            deadline = fmin(deadline, dtf_now() + look_interval);
    }
    return poll(wanted.items, wanted.count, dtf_milliseconds_until(deadline)) > 0 && wanted.items[0].revents;
}

static void end_children(dtf_local *local) {
    dtf_phrase how;
    DTF_EACH (each, &local->children) {
        close_and_forget(&each->listen_fd);
        if (each->pid)
            kill(each->pid, SIGCONT);
    }
    for (double deadline = dtf_now() + parting_seconds; dtf_now() < deadline; await_children(local, -1, deadline)) {
        bool running = false;
        DTF_EACH (each, &local->children)
            running |= !reap(each, WNOHANG, &how) && each->pid;
        if (!running)
            return;
    }
    DTF_EACH (each, &local->children)
        if (each->pid)
            kill(each->pid, SIGKILL);
    DTF_EACH (each, &local->children)
        reap(each, 0, &how);
}

static void *supervise(void *context) {
    dtf_local *local = context;
    DTF_EACH (each, &local->children)
        if (!local->start_error)
            local->start_error = spawn(local, each);
    pthread_barrier_wait(&local->all_started);
    while (!await_children(local, local->pipe_fds[0], INFINITY)) {
        DTF_EACH (each, &local->children) {
            dtf_phrase how;
            // A death that follows the dismissal is no news.
            if (reap(each, WNOHANG, &how) && !dtf_wait_for_fd(local->pipe_fds[0], POLLIN, 0))
                handle_death(local, each, how.chars);
        }
    }
    end_children(local);
    return NULL;
}

// --- Setting up

static dtf_status add_child(dtf_local *local, const char *name, const char **address) {
    child added = {.name = dtf_arena_strdup(&local->arena, name), .pid_fd = -1};
    DTF_TRY(dtf_listen("127.0.0.1:0", &added.listen_fd));
    DTF_PUSH(&local->children, added);
    dtf_address bound;
    DTF_TRY(dtf_bound_address(added.listen_fd, &bound));
    *address = dtf_arena_strdup(&local->arena, dtf_address_text(&bound).chars);
    return DTF_OK;
}

static dtf_status add_job(dtf_local *local, const char *job, int count) {
    for (int index = 0; index < count; index++) {
        const char *address;
        DTF_TRY(add_child(local, dtf_task_name(job, index).chars, &address));
        DTF_TRY(dtf_cluster_add(&local->cluster, job, index, address));
    }
    return DTF_OK;
}

// `task` is NULL for the master.
static dtf_status write_command(dtf_local *local, const char *folder, char *spec, const dtf_cluster_task *task,
                                string_list *argv) {
    dtf_arena *arena = &local->arena;
    char *program = dtf_arena_format(arena, "%s/dtf-%s", folder, task ? task->job : DTF_LOCAL_MASTER);
    if (access(program, X_OK) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot run %s", program);
    DTF_PUSH(argv, program);
    DTF_PUSH(argv, "--cluster_spec");
    DTF_PUSH(argv, spec);
    if (task) {
        DTF_PUSH(argv, "--task_index");
        DTF_PUSH(argv, dtf_arena_format(arena, "%d", task->index));
    }
    DTF_PUSH(argv, "--listen-fd");
    DTF_PUSH(argv, dtf_arena_format(arena, "%d", CHILD_LISTEN_FD));
    DTF_PUSH(argv, "--parent-fd");
    DTF_PUSH(argv, dtf_arena_format(arena, "%d", CHILD_PARENT_FD));
    const char *const *extra = !task                          ? local->options.master_arguments
                               : strcmp(task->job, "ps") == 0 ? local->options.ps_arguments
                                                              : local->options.worker_arguments;
    for (; extra && *extra; extra++)
        DTF_PUSH(argv, dtf_arena_strdup(arena, *extra));
    DTF_PUSH(argv, NULL);
    return DTF_OK;
}

static dtf_status write_commands(dtf_local *local) {
    DTF_AUTO_FREE char *own_folder = NULL;
    if (!local->options.program_dir)
        DTF_TRY(dtf_installed_path("", &own_folder));
    json_auto_t *json = dtf_cluster_to_json(&local->cluster);
    DTF_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    char *spec = dtf_arena_strdup(&local->arena, text);
    for (size_t i = 0; i < local->children.count; i++)
        DTF_TRY(write_command(local, own_folder ? own_folder : local->options.program_dir, spec,
                              i < local->cluster.tasks.count ? &local->cluster.tasks.items[i] : NULL,
                              &local->children.items[i].argv));
    return DTF_OK;
}

static bool sets_variable(const char *entry, const char *name) {
    return strncmp(entry, name, strlen(name)) == 0 && entry[strlen(name)] == '=';
}

// TF_CONFIG would describe another cluster.
static void write_environment(dtf_local *local) {
    for (char **entry = environ; *entry; entry++)
        if (!sets_variable(*entry, "DTF_TOKEN") && !sets_variable(*entry, "TF_CONFIG"))
            DTF_PUSH(&local->environment, dtf_arena_strdup(&local->arena, *entry));
    DTF_PUSH(&local->environment, dtf_arena_format(&local->arena, "DTF_TOKEN=%s", local->options.credentials->token));
    DTF_PUSH(&local->environment, NULL);
}

static dtf_status start(dtf_local *local) {
    if (local->options.ps < 0 || local->options.workers < 1)
        return dtf_invalid("a local cluster needs a worker, and cannot have %d with %d ps tasks",
                           local->options.workers, local->options.ps);
    dtf_raise_descriptor_limit();
    DTF_TRY(add_job(local, "ps", local->options.ps));
    DTF_TRY(add_job(local, "worker", local->options.workers));
    DTF_TRY(add_child(local, DTF_LOCAL_MASTER, &local->master_address));
    DTF_TRY(write_commands(local));
    write_environment(local);
    local->null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (local->null_fd < 0) // a root without /dev
        local->null_fd = memfd_create("null", MFD_CLOEXEC);
    if (local->null_fd < 0 || pipe2(local->pipe_fds, O_CLOEXEC) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot prepare the local cluster's descriptors");
    DTF_TRY(dtf_thread_start(&local->supervisor, "dtf-supervisor", supervise, local));
    local->supervised = true;
    pthread_barrier_wait(&local->all_started);
    return local->start_error;
}

dtf_status dtf_local_start(const dtf_local_options *options, dtf_local **out) {
    dtf_local *local = DTF_NEW(dtf_local);
    local->options = *options;
    if (options->max_early_deaths == 0)
        local->options.max_early_deaths = DEFAULT_EARLY_DEATHS;
    local->null_fd = local->pipe_fds[0] = local->pipe_fds[1] = -1;
    atomic_init(&local->restart, options->restart);
    pthread_barrier_init(&local->all_started, NULL, 2);
    dtf_status status = start(local);
    if (status)
        dtf_local_stop(local);
    *out = status ? NULL : local;
    return status;
}

const dtf_cluster *dtf_local_cluster(const dtf_local *local) {
    return &local->cluster;
}

const char *dtf_local_master_address(const dtf_local *local) {
    return local->master_address;
}

void dtf_local_stop_restarting(dtf_local *local) {
    atomic_store(&local->restart, false);
}

void dtf_local_dismiss(dtf_local *local) {
    dtf_local_stop_restarting(local);
    if (local->pipe_fds[1] >= 0)
        dtf_status_free(dtf_write_all(local->pipe_fds[1], "the children's pipe", "", 1));
}

bool dtf_local_is_dismissed(int parent_fd) {
    struct pollfd pipe_end = {.fd = parent_fd, .events = POLLIN};
    return poll(&pipe_end, 1, 0) > 0 && (pipe_end.revents & POLLIN);
}

void dtf_local_stop(dtf_local *local) {
    if (!local)
        return;
    dtf_local_dismiss(local);
    dtf_close_at(&local->pipe_fds[1]);
    if (local->supervised)
        pthread_join(local->supervisor, NULL);
    DTF_EACH (each, &local->children) {
        dtf_close_at(&each->listen_fd);
        free(each->argv.items);
    }
    dtf_close_at(&local->pipe_fds[0]);
    dtf_close_at(&local->null_fd);
    pthread_barrier_destroy(&local->all_started);
    dtf_cluster_free(&local->cluster);
    dtf_arena_free(&local->arena);
    free(local->children.items);
    free(local->environment.items);
    free(local);
}
