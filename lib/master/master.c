#include "master/registry.h"

#include <string.h>

#include "base/clock.h"
#include "base/thread.h"
#include "master/driver.h"

enum { ENDED_RUNS_KEPT = 32, MAX_RUNS = 1024 };

dtf_master *dtf_master_new(const dtf_master_options *options) {
    dtf_master *master = DTF_NEW(dtf_master);
    dtf_roster_init(&master->roster, options->cluster, options->address, options->credentials);
    master->on_shutdown = options->on_shutdown;
    master->shutdown_context = options->shutdown_context;
    pthread_mutex_init(&master->lock, NULL);
    return master;
}

void dtf_master_serve(dtf_master *master, dtf_server *server) {
    dtf_server_add_routes(server, dtf_master_run_routes, master);
    dtf_server_add_routes(server, dtf_master_cluster_routes, master);
}

// --- Threads. The static functions need the lock.

static void *run_thread(void *context) {
    dtf_run_thread *entry = context;
    dtf_drive(entry->run, entry->roster);
    dtf_run_retire(entry->run);
    entry->finished = true;
    return NULL;
}

static void join_thread(dtf_run_thread *entry) {
    if (!entry->joined)
        pthread_join(entry->thread, NULL);
    entry->joined = true;
}

static void free_thread(dtf_run_thread *entry) {
    join_thread(entry);
    dtf_run_release(entry->run);
    free(entry);
}

static void forget_run(dtf_master *master, size_t index) {
    dtf_run_thread **entry = &master->runs.items[index];
    dtf_run_send_signal((*entry)->run, DTF_SIGNAL_QUIT);
    free_thread(*entry);
    memmove(entry, entry + 1, (--master->runs.count - index) * sizeof(dtf_run_thread *));
}

// One that has expired also makes room for its client, which is back.
static void forget_old_runs(dtf_master *master, const char *submitted) {
    int ended = 0;
    for (size_t i = master->runs.count; i-- > 0;) {
        dtf_run_thread *entry = master->runs.items[i];
        if (entry->finished)
            join_thread(entry);
        if (!dtf_run_has_ended(entry->run))
            continue;
        bool replaced = dtf_run_state_of(entry->run) == DTF_RUN_IS_EXPIRED &&
                        strcmp(dtf_run_submission(entry->run)->run, submitted) == 0;
        // Its client may not have read the end yet.
        if (replaced || (++ended > ENDED_RUNS_KEPT && !dtf_run_awaits_reader(entry->run)))
            forget_run(master, i);
    }
}

static dtf_run *find_run(const dtf_master *master, const char *id) {
    DTF_EACH (entry, &master->runs)
        if (strcmp(dtf_run_submission((*entry)->run)->run, id) == 0)
            return (*entry)->run;
    return NULL;
}

static dtf_status start_run(dtf_master *master, dtf_run *run) {
    if (master->leaving)
        return dtf_fail(DTF_UNAVAILABLE, "the master at %s is shutting down", master->roster.address);
    const char *id = dtf_run_submission(run)->run;
    dtf_run *known = find_run(master, id);
    if (known && dtf_run_state_of(known) != DTF_RUN_IS_EXPIRED)
        return DTF_OK;
    forget_old_runs(master, id);
    if (master->runs.count >= MAX_RUNS)
        return dtf_fail(DTF_UNAVAILABLE, "the master has %d runs, which is the most that it takes", MAX_RUNS);
    dtf_run_thread *entry = DTF_NEW(dtf_run_thread);
    *entry = (dtf_run_thread){.run = run, .roster = &master->roster};
    dtf_status status = dtf_thread_start(&entry->thread, "dtf-run", run_thread, entry);
    if (status) {
        free(entry);
        return status;
    }
    dtf_run_hold(run);
    DTF_PUSH(&master->runs, entry);
    return DTF_OK;
}

dtf_status dtf_master_submit(dtf_master *master, dtf_submission *submission) {
    dtf_run *run = dtf_run_new(submission);
    pthread_mutex_lock(&master->lock);
    dtf_status status = start_run(master, run);
    pthread_mutex_unlock(&master->lock);
    dtf_run_release(run);
    return status;
}

dtf_status dtf_master_find(dtf_master *master, const char *id, dtf_run **run) {
    pthread_mutex_lock(&master->lock);
    *run = find_run(master, id);
    if (*run)
        dtf_run_hold(*run);
    pthread_mutex_unlock(&master->lock);
    return *run ? DTF_OK : dtf_fail(DTF_NOT_FOUND, "the master at %s has no run \"%s\"", master->roster.address, id);
}

dtf_runs dtf_master_runs(dtf_master *master) {
    dtf_runs runs = {0};
    pthread_mutex_lock(&master->lock);
    DTF_EACH (entry, &master->runs)
        DTF_PUSH(&runs, dtf_run_hold((*entry)->run));
    pthread_mutex_unlock(&master->lock);
    return runs;
}

void dtf_runs_release(dtf_runs *runs) {
    DTF_EACH (run, runs)
        dtf_run_release(*run);
    free(runs->items);
}

// --- Ending

static dtf_runs signal_all(dtf_master *master, dtf_run_signal signal) {
    pthread_mutex_lock(&master->lock);
    master->leaving = true;
    pthread_mutex_unlock(&master->lock);
    dtf_runs runs = dtf_master_runs(master);
    DTF_EACH (run, &runs)
        dtf_run_send_signal(*run, signal);
    return runs;
}

void dtf_master_leave(dtf_master *master, double grace) {
    double deadline = dtf_now() + grace;
    DTF_CLEANUP(dtf_runs_release) dtf_runs runs = signal_all(master, DTF_SIGNAL_LEAVE);
    DTF_EACH (run, &runs)
        dtf_run_await_end(*run, deadline);
}

void dtf_master_stop(dtf_master *master) {
    dtf_runs runs = signal_all(master, DTF_SIGNAL_QUIT);
    dtf_runs_release(&runs);
    DTF_EACH (entry, &master->runs) // which no longer change
        join_thread(*entry);
}

void dtf_master_free(dtf_master *master) {
    if (!master)
        return;
    dtf_master_stop(master);
    DTF_EACH (entry, &master->runs)
        free_thread(*entry);
    free(master->runs.items);
    dtf_roster_free(&master->roster);
    pthread_mutex_destroy(&master->lock);
    free(master);
}
