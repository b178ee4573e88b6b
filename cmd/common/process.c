#include "process.h"

#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/thread.h"
#include "cpu/cpu.h"

// timeout(1) and some launchers signal a process and then its group, and mean it once.
static const double echo_seconds = 0.1;

// Word that the end is near: from a terminal that closes, a limit on CPU time, a scheduler, a timer, a power supply.
static const int notices[] = {SIGHUP, SIGXCPU, SIGUSR2, SIGALRM, SIGPWR};

struct dtf_signal_watch {
    dtf_signal_handler *handler;
    void *context;
    int signal_fd, stop_fd, pipe_fd;
    pthread_t thread;
};

static sigset_t watched_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGUSR1);
    for (size_t i = 0; i < DTF_COUNT(notices); i++) {
        struct sigaction action; // a blocked signal arrives even if it is ignored, as under nohup
        if (sigaction(notices[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&set, notices[i]);
    }
    return set;
}

bool dtf_signal_can_insist(int number) {
    return number == SIGINT || number == SIGTERM;
}

void dtf_end_process_within(double seconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    struct itimerspec when = {.it_value.tv_sec = (time_t)fmin(ceil(seconds), INT_MAX), .it_value.tv_nsec = 1};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &when, NULL) != 0)
        (void)raise(SIGKILL);
}

void dtf_prepare_heap(void) {
#ifdef M_MXFAST
    // glibc puts off merging small blocks, and by then a large graph's millions of them have left the cache.
    mallopt(M_MXFAST, 0);
    // A heap for each thread would take 64 MB of a limited address space, and keep its free room from the others.
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY)
        mallopt(M_ARENA_MAX, 1);
#endif
}

void dtf_prepare_process(void) {
    dtf_cpu_prepare_environment();
    dtf_prepare_heap();
    // A closed standard descriptor must not become a socket's. Opened for reading, it still fails every write.
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            break;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigset_t set = watched_signals();
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    dtf_status_free(dtf_clock_leave_out_pauses()); // without threads, the next one says so
}

static void *keep_watch(void *context) {
    const dtf_signal_watch *watch = context;
    struct pollfd wanted[] = {
        {.fd = watch->stop_fd, .events = POLLIN}, {.fd = watch->signal_fd, .events = POLLIN}, {.fd = watch->pipe_fd}};
    double echo_until = 0;
    while (!wanted[0].revents) {
        if (poll(wanted, DTF_COUNT(wanted), -1) <= 0)
            continue;
        struct signalfd_siginfo info;
        if (wanted[1].revents && read(watch->signal_fd, &info, sizeof info) == sizeof info) {
            if (info.ssi_signo == SIGUSR1) {
                watch->handler(watch->context, SIGUSR1);
            } else if (dtf_now() >= echo_until) {
                echo_until = dtf_now() + echo_seconds;
                watch->handler(watch->context, (int)info.ssi_signo);
            }
        }
        if (wanted[2].revents) {
            wanted[2].fd = -1;
            watch->handler(watch->context, SIGPIPE);
        }
    }
    return NULL;
}

static void free_watch(dtf_signal_watch *watch) {
    dtf_close_at(&watch->signal_fd);
    dtf_close_at(&watch->stop_fd);
    free(watch);
}

dtf_status dtf_signal_watch_start(int pipe_fd, dtf_signal_handler *handler, void *context, dtf_signal_watch **out) {
    sigset_t set = watched_signals();
    dtf_signal_watch *watch = DTF_NEW(dtf_signal_watch);
    *watch = (dtf_signal_watch){
        .handler = handler,
        .context = context,
        .signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK),
        .stop_fd = eventfd(0, EFD_CLOEXEC),
        .pipe_fd = pipe_fd,
    };
    dtf_status status = watch->signal_fd < 0 || watch->stop_fd < 0
                            ? dtf_fail_errno(DTF_FAILED, "cannot watch for signals")
                            : dtf_thread_start(&watch->thread, "dtf-signals", keep_watch, watch);
    if (status)
        free_watch(watch);
    *out = status ? NULL : watch;
    return status;
}

void dtf_signal_watch_stop(dtf_signal_watch *watch) {
    if (!watch)
        return;
    eventfd_write(watch->stop_fd, 1);
    pthread_join(watch->thread, NULL);
    free_watch(watch);
}
