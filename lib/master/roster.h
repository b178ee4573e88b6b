// The master's address book: the tasks of the cluster spec, and the workers that have joined since. Thread-safe.
#pragma once

#include <pthread.h>

#include "cluster/spec.h"
#include "net/token.h"

typedef struct {
    dtf_cluster spec;     // as given; never changes
    char *address;        // the master's own
    char *public_address; // the same, with the host's name in place of a wildcard
    const dtf_credentials *credentials;

    pthread_mutex_t lock;
    dtf_cluster all;
} dtf_roster;

void dtf_roster_init(dtf_roster *roster, const dtf_cluster *spec, const char *address,
                     const dtf_credentials *credentials);
void dtf_roster_free(dtf_roster *roster);

size_t dtf_roster_size(dtf_roster *roster);
void dtf_roster_copy(dtf_roster *roster, dtf_cluster *all);

// Adds a worker, or finds the one at that address. Gives a dtf_join_reply.
// One that has its index already, perhaps from an earlier master, is given nothing; a new one's is -1.
DTF_MUST_USE dtf_status dtf_roster_join(dtf_roster *roster, const char *address, int index, json_t **place);

// Fails if a task was started with another cluster spec, as its description gives that.
DTF_MUST_USE dtf_status dtf_roster_check_spec(const dtf_roster *roster, const char *name, json_t *cluster);
