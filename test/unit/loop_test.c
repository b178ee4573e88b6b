#include "support/net.h"

#include <sys/eventfd.h>

#include "net/loop.h"

static dtf_loop *loop;
static sem_t finished;

enum { POSTERS = 3, JOBS_EACH = 20000 };

typedef struct {
    dtf_loop_job job;
    int number, *expected;
} numbered_job;

typedef struct {
    numbered_job jobs[JOBS_EACH];
    int expected;
} poster;

static void count_in_order(dtf_loop_job *job) {
    numbered_job *self = DTF_OWNER(job, numbered_job, job);
    if (*self->expected == self->number && ++*self->expected == JOBS_EACH)
        sem_post(&finished);
}

static void *post_all(void *context) {
    poster *self = context;
    for (int i = 0; i < JOBS_EACH; i++) {
        self->jobs[i] = (numbered_job){{.run = count_in_order}, i, &self->expected};
        dtf_loop_post(loop, &self->jobs[i].job);
    }
    return NULL;
}

static void each_threads_jobs_run_in_order(void **state) {
    (void)state;
    static poster posters[POSTERS];
    pthread_t threads[POSTERS];
    for (int i = 0; i < POSTERS; i++)
        pthread_create(&threads[i], NULL, post_all, &posters[i]);
    for (int i = 0; i < POSTERS; i++) {
        pthread_join(threads[i], NULL);
        await_signal(&finished);
    }
}

static void increment(void *count) {
    ++*(int *)count;
}

static void increment_by_a_nested_call(void *count) {
    dtf_loop_call(loop, increment, count);
}

static void no_wake_up_is_lost(void **state) {
    (void)state;
    int count = 0;
    for (int i = 0; i < 2000; i++)
        dtf_loop_call(loop, increment_by_a_nested_call, &count);
    assert_int_equal(count, 2000);
}

static dtf_watcher *rivals[2];
static int rival_calls;

static void free_both_rivals(dtf_watcher *watcher, unsigned events) {
    (void)watcher;
    rival_calls += events == DTF_READABLE;
    for (int i = 0; i < 2; i++) {
        dtf_loop_unwatch(loop, rivals[i]);
        close(rivals[i]->fd);
        free(rivals[i]);
    }
}

// It never lets the loop sleep, and ends only when a descriptor has been served.
static void spin_until_served(dtf_loop_job *job) {
    if (rival_calls)
        sem_post(&finished);
    else
        dtf_loop_post(loop, job);
}

static void watch_two_ready_descriptors(void *spinner) {
    dtf_loop_post(loop, spinner);
    for (int i = 0; i < 2; i++) {
        rivals[i] = DTF_NEW(dtf_watcher);
        *rivals[i] = (dtf_watcher){.fd = eventfd(1, EFD_CLOEXEC), .ready = free_both_rivals};
        assert_succeeds(dtf_loop_watch(loop, rivals[i], DTF_READABLE));
    }
}

static void a_busy_loop_polls_and_a_freed_watcher_is_not_called(void **state) {
    (void)state;
    dtf_loop_job spinner = {.run = spin_until_served};
    dtf_loop_call(loop, watch_two_ready_descriptors, &spinner);
    await_signal(&finished);
    assert_int_equal(rival_calls, 1);
}

static void post_three_and_cancel_two(void *context) {
    numbered_job *jobs = context;
    dtf_loop_post(loop, &jobs[0].job);
    dtf_loop_post(loop, &jobs[1].job);
    dtf_loop_cancel(loop, &jobs[1].job);
    dtf_loop_post(loop, &jobs[2].job);
    dtf_loop_cancel(loop, &jobs[0].job);
    dtf_loop_cancel(loop, &jobs[0].job);
}

static void mark(dtf_loop_job *job) {
    DTF_OWNER(job, numbered_job, job)->number++;
    sem_post(&finished);
}

static void a_cancelled_job_does_not_run(void **state) {
    (void)state;
    numbered_job jobs[3] = {{.job.run = mark}, {.job.run = mark}, {.job.run = mark}};
    dtf_loop_call(loop, post_three_and_cancel_two, jobs);
    await_signal(&finished);
    assert_int_equal(jobs[0].number + jobs[1].number, 0);
    assert_int_equal(jobs[2].number, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_threads_jobs_run_in_order),
        cmocka_unit_test(no_wake_up_is_lost),
        cmocka_unit_test(a_busy_loop_polls_and_a_freed_watcher_is_not_called),
        cmocka_unit_test(a_cancelled_job_does_not_run),
    };
    sem_init(&finished, 0, 0);
    assert_succeeds(dtf_loop_new(&loop));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    dtf_loop_free(loop);
    return failures;
}
