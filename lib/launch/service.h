// All that one process serves on its port: a master, and usually a task.
#pragma once

#include "cluster/spec.h"
#include "net/route.h"
#include "net/token.h"

typedef struct dtf_service dtf_service;

typedef struct {
    const dtf_cluster *cluster;         // borrowed
    const dtf_credentials *credentials; // borrowed
    const char *job;                    // NULL for a master alone
    int index;
    int threads;                // 0 for all cores
    bool shares_gpus;           // with the tasks of its job that the cluster has at the same host
    int gpu_place, gpu_sharers; // in place of that, where the caller knows who has the same GPUs (cluster/gpu_share.h)

    void (*on_shutdown)(void *context); // a client has asked the cluster to end; may be NULL
    const dtf_route *routes;            // more of them, or NULL
    void *context;                      // for both
} dtf_service_options;

// Takes the listening socket, even on failure.
DTF_MUST_USE dtf_status dtf_service_start(const dtf_service_options *options, int listen_fd, dtf_service **service);

// The task's address in the cluster, or the one that a master alone is bound to.
const char *dtf_service_address(const dtf_service *service);

// Asks for a checkpoint of every run that this process takes part in, and waits at most `grace` seconds for them.
void dtf_service_leave(dtf_service *service, double grace);

// NULL is allowed.
void dtf_service_free(dtf_service *service);

// Binds the address at which the master's host reaches this one (or `listen`, if not NULL), and has the master add a
// worker there. The caller owns `*cluster` and `*listen_fd`; `*self` points into the cluster.
DTF_MUST_USE dtf_status dtf_service_join(const char *master, const char *listen, const dtf_credentials *credentials,
                                         double timeout, dtf_cluster *cluster, const dtf_cluster_task **self,
                                         int *listen_fd);
