// What the files of the task's service share. Handlers run on their connections' threads.
#pragma once

#include "cluster/gpu_share.h"
#include "device/gpus.h"
#include "exec/executor.h"
#include "worker/worker.h"

typedef struct {
    char *container, *kind;
} dtf_claim;

typedef struct {
    json_t *request;
    dtf_split split;
    dtf_split_data data;
} dtf_open_split;

typedef DTF_VEC(dtf_stored_tensor *) dtf_chosen_tensors;
typedef struct dtf_shard_writer dtf_shard_writer;
typedef struct dtf_task_tape dtf_task_tape;

typedef struct {
    uint64_t iterations, bytes_sent, bytes_received;
} dtf_task_totals;

// One run, as far as this task takes part. Locks are taken in this order: `work`, `control`, the worker's.
typedef struct dtf_task_run {
    dtf_worker *worker;
    char *id;
    dtf_outbox outbox;
    atomic_bool dropped;

    // Under the worker's lock.
    int references;
    double lease, last_heard;
    char *master; // its address, for those who look for the run
    DTF_VEC(dtf_claim) claims;

    // Held by the calls that take long, and by whatever reads or writes stored tensors outside a step.
    pthread_mutex_t work;
    DTF_VEC(dtf_container *) containers; // its own, then the named ones that it uses; also under the worker's lock
    DTF_VEC(dtf_stored_tensor *) stored; // in the order of their registration
    DTF_VEC(dtf_open_split *) splits;    // the newest of a split counts
    dtf_shard_writer *writer;            // of the last save in the background

    // Held briefly.
    pthread_mutex_t control;
    dtf_executor *executor;
    json_t *tasks;
    int64_t self, generation;
    dtf_container *counter; // whose step training advances
    dtf_steps unfinished;
    bool established;
    json_t *notes;

    dtf_recorders recorders;
    pthread_mutex_t tapes_lock; // no other is taken under it
    DTF_VEC(dtf_task_tape *) tapes;
} dtf_task_run;

struct dtf_worker {
    char *job, *name, *address;
    int index, threads;
    char incarnation[13];
    dtf_cluster cluster;
    const dtf_credentials *credentials;
    void (*on_shutdown)(void *context);
    void *shutdown_context;

    dtf_loop *loop;
    dtf_pool *pool;
    dtf_device cpu;
    const dtf_gpus *found;
    dtf_gpu_sharing sharing;
    pthread_mutex_t gpus_lock; // held alone, since opening one takes long
    dtf_gpu **gpus;            // one for each that is visible; NULL until a run uses it
    pthread_t reaper;
    bool has_reaper;
    atomic_bool leaving;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool stopping;
    DTF_VEC(dtf_task_run *) runs;
    dtf_task_totals retired;             // of the runs that were dropped
    DTF_VEC(dtf_container *) containers; // the named ones
    DTF_VEC(dtf_net_stream *) accesses;  // the streams being served, so that stopping can end them
};

// A route under /v1/task/runs/ID, once the run has been found.
typedef dtf_status dtf_run_call(dtf_task_run *run, json_t *body, json_t **reply);

// run.c
DTF_MUST_USE dtf_status dtf_task_run_open(dtf_worker *worker, const char *id, const char *master, double lease);
DTF_MUST_USE dtf_status dtf_task_run_find(dtf_worker *worker, const char *id, dtf_task_run **run); // renews its lease
void dtf_task_run_release(dtf_task_run *run);
void dtf_task_run_drop(dtf_task_run *run);
DTF_MUST_USE dtf_status dtf_task_run_check_alive(const dtf_task_run *run);
DTF_MUST_USE dtf_status dtf_task_run_check_generation(const dtf_task_run *run, const json_t *body); // under `control`
dtf_container *dtf_task_run_container(const dtf_task_run *run, const char *name);                   // or NULL
dtf_run_call dtf_call_claim;

// devices.c
typedef DTF_VEC(dtf_device) dtf_devices;
void dtf_worker_find_gpus(dtf_worker *worker, const dtf_worker_options *options);
void dtf_worker_close_gpus(dtf_worker *worker);
DTF_MUST_USE dtf_status dtf_worker_open_devices(dtf_worker *worker, const json_t *body, const bool *used,
                                                dtf_devices *devices);

// register.c
dtf_run_call dtf_call_register;

// steps.c
dtf_run_call dtf_call_poll, dtf_call_start, dtf_call_pause, dtf_call_halt, dtf_call_mark;

// splits.c
dtf_run_call dtf_call_data;
const dtf_split_data *dtf_task_run_split(const dtf_task_run *run, dtf_split split); // or NULL
void dtf_open_split_free(dtf_open_split *split);

// tensors.c
dtf_run_call dtf_call_initialize, dtf_call_restore, dtf_call_pull;
DTF_MUST_USE dtf_status dtf_task_run_choose(const dtf_task_run *run, const json_t *body, dtf_chosen_tensors *chosen);
DTF_MUST_USE dtf_status dtf_stored_read(dtf_task_run *run, const dtf_stored_tensor *tensor, int64_t offset,
                                        int64_t length, void *out);
DTF_MUST_USE dtf_status dtf_stored_write(dtf_task_run *run, dtf_stored_tensor *tensor, int64_t offset, int64_t length,
                                         const void *bytes);

// save.c
dtf_run_call dtf_call_save, dtf_call_probe;
void dtf_task_run_finish_saving(dtf_task_run *run); // under `work`

// histograms.c
dtf_run_call dtf_call_histograms;

// streams.c
dtf_run_call dtf_call_connect;
dtf_net_stream_handler dtf_worker_take_stream;

// tapes.c
dtf_run_call dtf_call_record, dtf_call_collect;
void dtf_tapes_add_to_poll(dtf_task_run *run, const json_t *cursor, json_t *news); // `cursor` may be NULL
void dtf_tapes_drop(dtf_task_run *run);

// metrics.c: under the worker's lock, when the run's last executor is gone.
void dtf_task_run_retire_totals(dtf_task_run *run);

// describe.c
dtf_route_handler dtf_route_describe_task, dtf_route_describe_variables;
