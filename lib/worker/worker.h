// The service of a ps or worker task: it holds variables, and runs the partitions that masters register with it.
#pragma once

#include "base/text.h"
#include "cluster/spec.h"
#include "net/server.h"

typedef struct dtf_worker dtf_worker;

// The credentials are borrowed, and the rest is copied.
typedef struct {
    const char *job;
    int index;
    const char *address; // as peers reach it
    const dtf_cluster *cluster;
    int threads;                // 0: one a core
    bool shares_gpus;           // with the tasks of its job that the cluster has at the same host
    int gpu_place, gpu_sharers; // in place of that, where the caller knows who has the same GPUs (cluster/gpu_share.h)
    const dtf_credentials *credentials;

    // Called, on a connection's thread, when a master asks the task to exit. May be NULL.
    void (*on_shutdown)(void *context);
    void *shutdown_context;
} dtf_worker_options;

DTF_MUST_USE dtf_status dtf_worker_new(const dtf_worker_options *options, dtf_worker **out);

// Adds its routes and its stream handler.
void dtf_worker_serve(dtf_worker *worker, dtf_server *server);

// Appends the task's metrics, for Prometheus.
void dtf_worker_metrics(dtf_worker *worker, dtf_text *page);

// Asks the masters for a checkpoint, and returns when they have dropped every run, or after `grace` seconds.
void dtf_worker_leave(dtf_worker *worker, double grace);

// Ends every run and wakes the handlers that block. It comes before dtf_server_free, and dtf_worker_free after.
void dtf_worker_stop(dtf_worker *worker);

// NULL is allowed.
void dtf_worker_free(dtf_worker *worker);
