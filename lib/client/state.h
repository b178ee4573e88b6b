// What the files of the client share.
#pragma once

#include <pthread.h>

#include "client/client.h"
#include "net/http_client.h"

struct dtf_client {
    char *master;
    const dtf_credentials *credentials;
    double timeout;
    dtf_http_set *calls;  // the following thread's
    dtf_http_set *keeper; // the thread's that sends signals and keeps the lease

    pthread_mutex_t lock; // for all below
    bool save_wanted;
    double stop_asked_at, cancel_asked_at, leave_asked_at; // INFINITY until then
    dtf_status abort_reason;
};

// One request, tried until the master answers. `wait` is how long it may rightly keep the answer.
DTF_MUST_USE dtf_status dtf_client_request(dtf_client *client, const char *method, const char *path, const json_t *body,
                                           double wait, json_t **reply);

// True after any ask but a save.
bool dtf_client_is_ending(dtf_client *client);
