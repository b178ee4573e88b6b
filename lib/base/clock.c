// A thread ticks, and dtf_now may run only a little past its last tick. So whichever thread wakes first from a pause
// already reads the right time.
#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>
#include <time.h>

#include "base/thread.h"

static const double TICK_SECONDS = 0.2, LEEWAY_SECONDS = 0.5;

// `paused` is raised before `ceiling` is, and read after it.
static _Atomic double paused, ceiling = INFINITY;

static struct timespec to_timespec(double seconds) {
    seconds = fmin(fmax(seconds, 0), 1e12);
    return (struct timespec){(time_t)seconds, (long)((seconds - floor(seconds)) * 999999999.0)};
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double dtf_host_time(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double dtf_now(void) {
    double latest = ceiling, left_out = paused;
    return fmin(dtf_host_time() - left_out, latest);
}

double dtf_time_of_day(void) {
    return read_clock(CLOCK_REALTIME);
}

static void sleep_until(double host_time) {
    struct timespec until = to_timespec(host_time);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}

static void *tick(void *unused) {
    for (;;) {
        double host_time = dtf_host_time(), now = fmin(host_time - paused, ceiling);
        if (now == ceiling)
            paused = host_time - now;
        ceiling = now + LEEWAY_SECONDS;
        sleep_until(host_time + TICK_SECONDS);
    }
    return unused;
}

// A child of fork() has no ticking thread.
static void lift_ceiling(void) {
    ceiling = INFINITY;
}

dtf_status dtf_clock_leave_out_pauses(void) {
    static atomic_bool ticking;
    if (atomic_exchange(&ticking, true))
        return DTF_OK;
    pthread_atfork(NULL, NULL, lift_ceiling);
    pthread_t thread;
    DTF_TRY(dtf_thread_start(&thread, "dtf-clock", tick, NULL));
    pthread_detach(thread);
    return DTF_OK;
}

void dtf_cond_init(pthread_cond_t *cond) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

// When the deadline falls if there is no pause before it.
static double on_host_clock(double deadline) {
    double left = deadline - dtf_now();
    return dtf_host_time() + left;
}

bool dtf_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline) {
    struct timespec until = to_timespec(on_host_clock(deadline));
    return pthread_cond_timedwait(cond, mutex, &until) != ETIMEDOUT || dtf_now() < deadline;
}

void dtf_sleep(double seconds) {
    sleep_until(dtf_host_time() + seconds);
}
