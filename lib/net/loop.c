#include "net/loop.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/thread.h"

enum { BATCH = 128 };

typedef struct {
    dtf_loop_job *head, *tail;
} job_list;

struct dtf_loop {
    int epoll_fd, wake_fd;
    pthread_t thread;
    bool stopping;
    job_list due, later; // to run in this turn, and in the next
    struct epoll_event events[BATCH];
    int event_count;

    // Other threads push on `inbox`, newest first, and pay for a system call only if the loop is asleep.
    _Atomic(dtf_loop_job *) inbox;
    atomic_bool asleep;
    atomic_int posters; // inside dtf_loop_post: their job may already have led to dtf_loop_free
};

static _Thread_local const dtf_loop *current_loop;

bool dtf_loop_is_current(const dtf_loop *loop) {
    return current_loop == loop;
}

static void append(job_list *list, dtf_loop_job *first, dtf_loop_job *last) {
    last->next = NULL;
    *(list->head ? &list->tail->next : &list->head) = first;
    list->tail = last;
}

static void withdraw(job_list *list, const dtf_loop_job *job) {
    dtf_loop_job *previous = NULL, **place = &list->head;
    for (; *place && *place != job; place = &previous->next)
        previous = *place;
    if (!*place)
        return;
    *place = job->next;
    if (list->tail == job)
        list->tail = previous;
}

static void empty_inbox(dtf_loop *loop, job_list *into) {
    if (!atomic_load_explicit(&loop->inbox, memory_order_relaxed))
        return;
    dtf_loop_job *newest = atomic_exchange(&loop->inbox, NULL), *oldest = NULL;
    for (dtf_loop_job *job = newest, *next; job; job = next) {
        next = job->next;
        job->next = oldest;
        oldest = job;
    }
    append(into, oldest, newest);
}

static void poll_and_dispatch(dtf_loop *loop) {
    bool idle = !loop->due.head;
    if (idle) {
        atomic_store(&loop->asleep, true);
        idle = !atomic_load(&loop->inbox);
    }
    loop->event_count = epoll_wait(loop->epoll_fd, loop->events, BATCH, idle ? -1 : 0);
    atomic_store_explicit(&loop->asleep, false, memory_order_relaxed);
    for (int i = 0; i < loop->event_count; i++) {
        dtf_watcher *watcher = loop->events[i].data.ptr; // NULL for a wake-up, and once unwatched
        uint32_t events = loop->events[i].events;
        if (watcher)
            watcher->ready(watcher, (events & ~EPOLLOUT ? DTF_READABLE : 0) | (events & EPOLLOUT ? DTF_WRITABLE : 0));
    }
    loop->event_count = 0;
}

static void *run_loop(void *context) {
    dtf_loop *loop = context;
    current_loop = loop;
    dtf_flush_denormals();
    while (!loop->stopping || loop->later.head) {
        bool last_turn = loop->stopping;
        loop->due = loop->later;
        loop->later = (job_list){0};
        poll_and_dispatch(loop);
        empty_inbox(loop, &loop->due);
        for (dtf_loop_job *job; (job = loop->due.head);) {
            loop->due.head = job->next;
            job->run(job);
        }
        if (last_turn)
            break;
    }
    return NULL;
}

static void release(dtf_loop *loop) {
    dtf_close_at(&loop->epoll_fd);
    dtf_close_at(&loop->wake_fd);
    free(loop);
}

dtf_status dtf_loop_new(dtf_loop **out) {
    dtf_loop *loop = DTF_NEW(dtf_loop);
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    loop->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    // Edge-triggered, so that every write wakes the loop and nothing needs to be read back.
    struct epoll_event wake = {.events = EPOLLIN | EPOLLET};
    dtf_status status =
        loop->epoll_fd < 0 || loop->wake_fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->wake_fd, &wake) != 0
            ? dtf_fail_errno(DTF_FAILED, "cannot make the event loop")
            : dtf_thread_start(&loop->thread, "dtf-loop", run_loop, loop);
    if (status)
        release(loop);
    *out = status ? NULL : loop;
    return status;
}

static void stop(void *context) {
    dtf_loop *loop = context;
    loop->stopping = true;
}

void dtf_loop_free(dtf_loop *loop) {
    if (!loop)
        return;
    dtf_loop_call(loop, stop, loop);
    pthread_join(loop->thread, NULL);
    while (atomic_load(&loop->posters) > 0)
        sched_yield();
    release(loop);
}

void dtf_loop_post(dtf_loop *loop, dtf_loop_job *job) {
    if (dtf_loop_is_current(loop)) {
        append(&loop->later, job, job);
        return;
    }
    atomic_fetch_add(&loop->posters, 1);
    dtf_loop_job *newest = atomic_load_explicit(&loop->inbox, memory_order_relaxed);
    do
        job->next = newest;
    while (!atomic_compare_exchange_weak(&loop->inbox, &newest, job));
    if (atomic_exchange(&loop->asleep, false))
        eventfd_write(loop->wake_fd, 1);
    atomic_fetch_sub(&loop->posters, 1);
}

void dtf_loop_cancel(dtf_loop *loop, dtf_loop_job *job) {
    empty_inbox(loop, &loop->due);
    withdraw(&loop->due, job);
    withdraw(&loop->later, job);
}

typedef struct {
    dtf_loop_job job;
    void (*function)(void *context);
    void *context;
    pthread_mutex_t lock;
    pthread_cond_t returned;
    bool done;
} waited_call;

static void run_call(dtf_loop_job *job) {
    waited_call *call = DTF_OWNER(job, waited_call, job);
    call->function(call->context);
    pthread_mutex_lock(&call->lock);
    call->done = true;
    pthread_cond_signal(&call->returned);
    pthread_mutex_unlock(&call->lock);
}

// False if the reminder is due first.
static bool await_return(waited_call *call, const dtf_loop_reminder *reminder) {
    double deadline = reminder ? dtf_now() + reminder->seconds : 0;
    pthread_mutex_lock(&call->lock);
    while (!call->done) {
        if (!reminder)
            pthread_cond_wait(&call->returned, &call->lock);
        else if (!dtf_cond_wait_until(&call->returned, &call->lock, deadline))
            break;
    }
    bool done = call->done;
    pthread_mutex_unlock(&call->lock);
    return done;
}

void dtf_loop_call_reminded(dtf_loop *loop, void (*function)(void *context), void *context,
                            const dtf_loop_reminder *reminder) {
    if (dtf_loop_is_current(loop)) {
        function(context);
        return;
    }
    waited_call call = {{.run = run_call}, function, context, .lock = PTHREAD_MUTEX_INITIALIZER};
    dtf_cond_init(&call.returned);
    dtf_loop_post(loop, &call.job);
    while (!await_return(&call, reminder) && reminder)
        reminder->overdue(reminder->context);
    pthread_cond_destroy(&call.returned);
    pthread_mutex_destroy(&call.lock);
}

void dtf_loop_call(dtf_loop *loop, void (*function)(void *context), void *context) {
    dtf_loop_call_reminded(loop, function, context, NULL);
}

dtf_status dtf_loop_watch(dtf_loop *loop, dtf_watcher *watcher, unsigned events) {
    if (events == 0)
        dtf_loop_unwatch(loop, watcher);
    if (events == watcher->events)
        return DTF_OK;
    struct epoll_event wanted = {
        .events = (events & DTF_READABLE ? EPOLLIN : 0) | (events & DTF_WRITABLE ? EPOLLOUT : 0),
        .data.ptr = watcher,
    };
    if (epoll_ctl(loop->epoll_fd, watcher->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, watcher->fd, &wanted) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot watch a descriptor");
    watcher->events = events;
    return DTF_OK;
}

void dtf_loop_unwatch(dtf_loop *loop, dtf_watcher *watcher) {
    if (watcher->events)
        epoll_ctl(loop->epoll_fd, EPOLL_CTL_DEL, watcher->fd, NULL);
    watcher->events = 0;
    for (int i = 0; i < loop->event_count; i++)
        if (loop->events[i].data.ptr == watcher)
            loop->events[i].data.ptr = NULL;
}
