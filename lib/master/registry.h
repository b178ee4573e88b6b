// The master's runs and their threads, and the routes that reach them. Only for lib/master.
#pragma once

#include <stdatomic.h>

#include "master/master.h"
#include "master/roster.h"
#include "master/run.h"

typedef struct {
    dtf_run *run;
    dtf_roster *roster;
    pthread_t thread;
    atomic_bool finished; // so joining it takes no time
    bool joined;
} dtf_run_thread;

struct dtf_master {
    dtf_roster roster;
    void (*on_shutdown)(void *context);
    void *shutdown_context;

    pthread_mutex_t lock;
    DTF_VEC(dtf_run_thread *) runs; // oldest first
    bool leaving;
};

typedef DTF_VEC(dtf_run *) dtf_runs;

// Starts a run, unless one that has not expired has its id. Takes the submission.
DTF_MUST_USE dtf_status dtf_master_submit(dtf_master *master, dtf_submission *submission);

// Holds each run, oldest first.
dtf_runs dtf_master_runs(dtf_master *master);
void dtf_runs_release(dtf_runs *runs);

// Holds the run.
DTF_MUST_USE dtf_status dtf_master_find(dtf_master *master, const char *id, dtf_run **run);

extern const dtf_route dtf_master_run_routes[], dtf_master_cluster_routes[];
