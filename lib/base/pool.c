#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "base/clock.h"
#include "base/machine.h"
#include "base/memory.h"

// An idle thread watches this long for the next loop before it sleeps. Waking costs as much as a small kernel.
#define LINGER_SECONDS 100e-6

// A loop in progress, on its caller's stack. The caller takes parts too, so a loop never waits for a free thread.
typedef struct loop {
    dtf_range_fn *body;
    void *context;
    int64_t count;
    int parts, claimed;
    atomic_int finished;
    struct loop *next;
} loop;

struct dtf_pool {
    pthread_mutex_t lock;
    pthread_cond_t work_came;
    dtf_pool_job *first_job, *last_job;
    loop *loops; // those with unclaimed parts
    atomic_uint posts;
    bool closing;
    int limit, idle, waiting_jobs;
    DTF_VEC(pthread_t) threads;
};

static void run_part(loop *work, int part) {
    int64_t size = work->count / work->parts, longer = work->count % work->parts;
    int64_t begin = part * size + DTF_MIN(part, longer);
    work->body(work->context, part, begin, begin + size + (part < longer));
    atomic_fetch_add_explicit(&work->finished, 1, memory_order_release);
}

static int claim_part(dtf_pool *pool, loop *work) {
    int part = work->claimed++;
    if (work->claimed == work->parts) {
        loop **link = &pool->loops;
        while (*link != work)
            link = &(*link)->next;
        *link = work->next;
    }
    return part;
}

static void linger(dtf_pool *pool) {
    unsigned seen = atomic_load(&pool->posts);
    pthread_mutex_unlock(&pool->lock);
    for (double until = dtf_now() + LINGER_SECONDS; atomic_load(&pool->posts) == seen && dtf_now() < until;)
        sched_yield();
    pthread_mutex_lock(&pool->lock);
}

static void *serve(void *argument) {
    dtf_pool *pool = argument;
    dtf_flush_denormals();
    bool just_helped = false;
    pthread_mutex_lock(&pool->lock);
    while (pool->loops || pool->first_job || !pool->closing) {
        loop *work = pool->loops;
        dtf_pool_job *job = pool->first_job;
        if (work || job) {
            int part = work ? claim_part(pool, work) : 0;
            if (!work) {
                pool->first_job = job->next;
                pool->waiting_jobs--;
            }
            pool->idle--;
            pthread_mutex_unlock(&pool->lock);
            if (work)
                run_part(work, part);
            else
                job->run(job);
            pthread_mutex_lock(&pool->lock);
            pool->idle++;
            just_helped = pool->limit > 1;
        } else if (just_helped) {
            just_helped = false;
            linger(pool);
        } else {
            pthread_cond_wait(&pool->work_came, &pool->lock);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static void start_threads(dtf_pool *pool, int wanted_idle) {
    pthread_t thread;
    while (pool->idle < wanted_idle && (int)pool->threads.count < pool->limit &&
           pthread_create(&thread, NULL, serve, pool) == 0) {
        DTF_PUSH(&pool->threads, thread);
        pool->idle++;
    }
    atomic_fetch_add(&pool->posts, 1);
}

dtf_pool *dtf_pool_new(int threads) {
    dtf_pool *pool = DTF_NEW(dtf_pool);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_came, NULL);
    pool->limit = DTF_MAX(threads, 1);
    return pool;
}

void dtf_pool_free(dtf_pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->work_came);
    pthread_mutex_unlock(&pool->lock);
    DTF_EACH (thread, &pool->threads)
        pthread_join(*thread, NULL);
    pthread_cond_destroy(&pool->work_came);
    pthread_mutex_destroy(&pool->lock);
    free(pool->threads.items);
    free(pool);
}

void dtf_pool_submit(dtf_pool *pool, dtf_pool_job *job) {
    pthread_mutex_lock(&pool->lock);
    start_threads(pool, pool->waiting_jobs + 1);
    if (pool->threads.count == 0) { // the system has no thread to give
        pthread_mutex_unlock(&pool->lock);
        job->run(job);
        return;
    }
    job->next = NULL;
    if (pool->first_job)
        pool->last_job->next = job;
    else
        pool->first_job = job;
    pool->last_job = job;
    pool->waiting_jobs++;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->work_came);
}

int dtf_parallel_parts(dtf_team team, int64_t count, int64_t grain) {
    int64_t most = count / DTF_MAX(grain, 1);
    return team.pool && team.width > 1 && most > 1 ? (int)DTF_MIN(most, team.width) : 1;
}

void dtf_parallel_for(dtf_team team, int64_t count, int64_t grain, dtf_range_fn *body, void *context) {
    loop work = {.body = body, .context = context, .count = count, .parts = dtf_parallel_parts(team, count, grain)};
    if (work.parts == 1) {
        body(context, 0, 0, count);
        return;
    }
    dtf_pool *pool = team.pool;
    pthread_mutex_lock(&pool->lock);
    work.next = pool->loops;
    pool->loops = &work;
    start_threads(pool, work.parts - 1);
    for (int i = 1; i < work.parts; i++)
        pthread_cond_signal(&pool->work_came);
    while (work.claimed < work.parts) {
        int part = claim_part(pool, &work);
        pthread_mutex_unlock(&pool->lock);
        run_part(&work, part);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    while (atomic_load_explicit(&work.finished, memory_order_acquire) < work.parts)
        sched_yield();
}

int dtf_core_count(void) {
    dtf_cores cores = dtf_machine_cores();
    return DTF_MIN(cores.bound, cores.quota);
}

void dtf_flush_denormals(void) {
#if defined(__x86_64__)
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    _mm_setcsr(_mm_getcsr() | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
#elif defined(__aarch64__)
    uint64_t control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | (1U << 24)));
#endif
}
