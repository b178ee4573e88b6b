// Runs one generation of a run's partition on this task. Its work happens on the event loop; these functions are for
// other threads, one at a time.
#pragma once

#include "data/dataset.h"
#include "exec/outbox.h"
#include "exec/partition.h"
#include "exec/recorder.h"
#include "exec/store.h"
#include "net/loop.h"
#include "net/stream.h"
#include "protocol/requests.h"

typedef struct dtf_executor dtf_executor;

typedef DTF_VEC(int64_t) dtf_steps;

// One split's data, and the spec of an example in each of its columns.
typedef struct {
    dtf_dataset *dataset;
    DTF_VEC(dtf_spec) columns;
} dtf_split_data;

// All that it points to must outlive the executor.
typedef struct {
    dtf_loop *loop;
    dtf_team team;
    int concurrent_kernels; // the long ones, which run on the pool
    int device_count;
    const dtf_device *devices;                   // read only while the executor is made; an unused one may be zeroed
    const dtf_split_data *data[DTF_SPLIT_COUNT]; // NULL where the task reads none
    dtf_outbox *outbox;
    dtf_recorders *recorders;   // may be NULL
    dtf_steps *unfinished;      // steps of training that were dealt and never done; for the loop's thread
    const dtf_offsets *offsets; // of training; likewise

    dtf_stored_tensor *const *stored; // as they were registered; read only while the executor is made
    size_t stored_count;

    // NULL if the run has no such container. Called only while the executor is made.
    dtf_container *(*find_container)(void *context, const char *name);
    void *context;

    bool tf32;
    double gpu_seconds; // how long freeing waits for the work on its GPUs
} dtf_executor_setting;

// Checks the partition and plans it. It takes the partition over, even on failure.
DTF_MUST_USE dtf_status dtf_executor_new(dtf_partition *partition, const dtf_executor_setting *setting,
                                         dtf_executor **out);

// Closes its links, and waits for the kernels in progress. If its GPUs do not finish in time, they are marked as stuck
// and keep its memory. NULL is allowed.
void dtf_executor_free(dtf_executor *executor);

// The least host memory that its steps will take.
int64_t dtf_executor_least_bytes(const dtf_executor *executor);

// Whether it exchanges anything with that task, and the way to give it their stream.
bool dtf_executor_talks_to(const dtf_executor *executor, int64_t task);
DTF_MUST_USE dtf_status dtf_executor_attach(dtf_executor *executor, int64_t task, dtf_net_stream *stream);

// On a routine's leader. The outbox gets "done" when every task has finished.
DTF_MUST_USE dtf_status dtf_executor_start(dtf_executor *executor, const dtf_start_request *range);
void dtf_executor_pause(dtf_executor *executor);

// Whether a routine that this task leads, or any at all, is in progress.
bool dtf_executor_is_leading(dtf_executor *executor);
bool dtf_executor_is_running(dtf_executor *executor);

// Whether its partition records each step that it applies.
bool dtf_executor_records_steps(const dtf_executor *executor);

// Stops for good, between two steps' updates. The links stay open, so what was sent still arrives.
void dtf_executor_halt(dtf_executor *executor);

// Adds the steps of asynchronous training that it has been dealt and has not ended. Only for the loop's thread.
void dtf_executor_list_pending(const dtf_executor *executor, dtf_steps *steps);

// After each poll, without waiting: resumes dealing, and tells the outbox what a stalled step waits for, and
// which links are quiet.
void dtf_executor_tend(dtf_executor *executor);
