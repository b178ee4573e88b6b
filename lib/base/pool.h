// A task's computing threads: whole jobs, and loops cut into parts.
#pragma once

#include <stdint.h>

#include "base/status.h"

typedef struct dtf_pool dtf_pool;

// Embedded in whatever is to be run, so that submitting allocates nothing.
typedef struct dtf_pool_job {
    void (*run)(struct dtf_pool_job *job);
    struct dtf_pool_job *next;
} dtf_pool_job;

// Threads start when first needed.
dtf_pool *dtf_pool_new(int threads);

// Finishes the jobs that were submitted.
void dtf_pool_free(dtf_pool *pool);

void dtf_pool_submit(dtf_pool *pool, dtf_pool_job *job);

// The threads that one kernel may use. A zeroed team is the calling thread alone.
typedef struct {
    dtf_pool *pool;
    int width;
} dtf_team;

typedef void dtf_range_fn(void *context, int part, int64_t begin, int64_t end);

// How many parts dtf_parallel_for makes: from 1 to the team's width, each of `grain` items or more.
int dtf_parallel_parts(dtf_team team, int64_t count, int64_t grain);

// Covers [0, count) and returns when all is done. The cuts depend only on the arguments, never on timing.
void dtf_parallel_for(dtf_team team, int64_t count, int64_t grain, dtf_range_fn *body, void *context);

// The cores that this process may use, by its affinity and its cgroups' quotas.
int dtf_core_count(void);

// Makes the calling thread treat denormal floats as zero: they are slow, and results must not depend on the thread.
void dtf_flush_denormals(void);
