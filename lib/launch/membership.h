// A worker that has joined keeps telling its master so, since a master that is started again knows only the cluster
// spec.
#pragma once

#include "cluster/spec.h"
#include "net/token.h"

typedef struct dtf_membership dtf_membership;

// Everything is borrowed.
typedef struct {
    const char *master;
    const dtf_cluster_task *self;
    const dtf_credentials *credentials;
    void (*on_refusal)(void *context, const char *reason); // on a thread of its own, once for a spell of refusals
    void *context;
} dtf_membership_options;

DTF_MUST_USE dtf_status dtf_membership_start(const dtf_membership_options *options, dtf_membership **membership);

// NULL is allowed.
void dtf_membership_stop(dtf_membership *membership);
