// The master: it takes runs from clients, drives the tasks through them, and recovers when one is lost.
//
// It keeps nothing durable. A restarted master is given each run again, by its client or, if it is detached, by its
// tasks, and adopts their live state.
#pragma once

#include "base/text.h"
#include "cluster/spec.h"
#include "net/server.h"

typedef struct dtf_master dtf_master;

typedef struct {
    const dtf_cluster *cluster;         // copied
    const char *address;                // where clients reach this master; copied
    const dtf_credentials *credentials; // borrowed
    void (*on_shutdown)(void *context); // asked for by a client, once the tasks have been told; may be NULL
    void *shutdown_context;
} dtf_master_options;

dtf_master *dtf_master_new(const dtf_master_options *options);

// Adds the master's routes, before dtf_server_start.
void dtf_master_serve(dtf_master *master, dtf_server *server);

// Appends the metrics of its runs, for Prometheus.
void dtf_master_metrics(dtf_master *master, dtf_text *page);

// Takes no more runs, has each one save a checkpoint, and leaves it on the tasks for the next master. Blocks until the
// clients have heard, for at most `grace` seconds.
void dtf_master_leave(dtf_master *master, double grace);

// Ends the runs' threads at once and wakes blocked handlers: before dtf_server_free.
void dtf_master_stop(dtf_master *master);

// After dtf_server_free. NULL is allowed.
void dtf_master_free(dtf_master *master);
