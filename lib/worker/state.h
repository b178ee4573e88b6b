// What the files of the task's service share. Handlers run on their connections' threads.
#pragma once

#include "checkpoint/table_read.h"
#include "cluster/gpu_share.h"
#include "device/gpus.h"
#include "exec/executor.h"
#include "net/http_client.h"
#include "protocol/calls.h"
#include "protocol/description.h"
#include "worker/worker.h"

typedef struct {
    char *container;
    dtf_claim_kind kind;
} dtf_claim;

typedef struct {
    dtf_data_request *request;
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
    char *master;       // its address, for those who look for the run
    dtf_caller *caller; // its last poll's connection, or NULL
    char *submission;   // of a detached run; else NULL
    double next_offer;  // of that to a new master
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
    dtf_register_request *registration; // without its tables
    int64_t self, generation;
    dtf_container *counter; // whose step training advances
    dtf_steps unfinished;
    dtf_notes *notes;    // NULL unless the variables are marked as the run's
    dtf_offsets offsets; // from the last notes; for the loop's thread
    bool whole;          // every variable of this generation has its value

    dtf_recorders recorders;
    pthread_mutex_t tapes_lock; // no other is taken under it
    DTF_VEC(dtf_task_tape *) tapes;
} dtf_task_run;

// So that a master which has not heard of a run's end cannot bring the run back.
typedef struct {
    char *id;
    dtf_drop_request *drop;
} dtf_ended_run;

enum { DTF_ENDED_RUNS_KEPT = 256 };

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
    bool stopping, has_freed_a_run;
    dtf_http_set *offers; // the reaper's, while it makes one
    DTF_VEC(dtf_task_run *) runs;
    dtf_ended_run ended[DTF_ENDED_RUNS_KEPT]; // a ring
    size_t ended_count;
    dtf_task_totals retired;             // of the runs that were dropped
    DTF_VEC(dtf_container *) containers; // the named ones
    DTF_VEC(dtf_net_stream *) accesses;  // the streams being served, so that stopping can end them
};

// A route under /v1/task/runs/ID, once the run has been found. `message` is the request of its dtf_call_form.
typedef dtf_status dtf_run_call(dtf_task_run *run, const void *message, json_t **reply);

// run.c
DTF_MUST_USE dtf_status dtf_task_run_open(dtf_worker *worker, const char *id, const dtf_open_request *request,
                                          bool *ended);
void dtf_worker_remember_end(dtf_worker *worker, const char *id, const dtf_drop_request *drop);
dtf_end_event *dtf_worker_recall_end(dtf_worker *worker, const char *id); // a message, or NULL
void dtf_task_run_follow_caller(dtf_task_run *run, const dtf_request *request);
DTF_MUST_USE dtf_status dtf_task_run_find(dtf_worker *worker, const char *id, dtf_task_run **run); // renews its lease
void dtf_task_run_release(dtf_task_run *run);
void dtf_task_run_drop(dtf_task_run *run);
DTF_MUST_USE dtf_status dtf_task_run_check_alive(const dtf_task_run *run);
DTF_MUST_USE dtf_status dtf_task_run_check_generation(const dtf_task_run *run, int64_t generation); // under `control`
dtf_container *dtf_task_run_container(const dtf_task_run *run, const char *name);                   // or NULL
dtf_run_call dtf_call_claim;

// leases.c: the reaper's thread.
void *dtf_worker_tend_leases(void *context);

// devices.c
typedef DTF_VEC(dtf_device) dtf_devices;
void dtf_worker_find_gpus(dtf_worker *worker, const dtf_worker_options *options);
void dtf_worker_close_gpus(dtf_worker *worker);
DTF_MUST_USE dtf_status dtf_worker_open_devices(dtf_worker *worker, const dtf_register_request *request,
                                                const bool *used, dtf_devices *devices);

// register.c
dtf_run_call dtf_call_register;

// steps.c
dtf_run_call dtf_call_poll, dtf_call_start, dtf_call_pause, dtf_call_halt, dtf_call_mark;

// splits.c
dtf_run_call dtf_call_data, dtf_call_examine;
const dtf_split_data *dtf_task_run_split(const dtf_task_run *run, dtf_split split); // or NULL
void dtf_open_split_free(dtf_open_split *split);

// tensors.c
dtf_run_call dtf_call_initialize, dtf_call_restore, dtf_call_pull, dtf_call_keep;
dtf_go_ahead dtf_task_run_go_ahead(dtf_task_run *run); // while it has not been dropped
DTF_MUST_USE dtf_status dtf_task_run_choose(dtf_task_run *run, int64_t generation, const json_t *tensors,
                                            dtf_chosen_tensors *chosen);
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
dtf_tape_reply *dtf_tapes_hand_over(dtf_task_run *run, const dtf_tape_cursor *cursor); // a message, if one is due
void dtf_tapes_drop(dtf_task_run *run);

// metrics.c: under the worker's lock, when the run's last executor is gone.
void dtf_task_run_retire_totals(dtf_task_run *run);

// describe.c
dtf_route_handler dtf_route_describe_task, dtf_route_describe_variables;
dtf_table_descriptions dtf_worker_list_tables(const dtf_worker *worker); // for as long as the worker's lock is held
