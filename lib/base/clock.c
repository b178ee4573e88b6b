#include "base/clock.h"

#include <errno.h>
#include <math.h>
#include <time.h>

static struct timespec to_timespec(double seconds) {
    seconds = fmin(fmax(seconds, 0), 1e12);
    return (struct timespec){(time_t)seconds, (long)((seconds - floor(seconds)) * 999999999.0)};
}

static double read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double dtf_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

double dtf_time_of_day(void) {
    return read_clock(CLOCK_REALTIME);
}

void dtf_cond_init(pthread_cond_t *cond) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool dtf_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, double deadline) {
    struct timespec until = to_timespec(deadline);
    return pthread_cond_timedwait(cond, mutex, &until) != ETIMEDOUT;
}

void dtf_sleep(double seconds) {
    struct timespec until = to_timespec(dtf_now() + seconds);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
