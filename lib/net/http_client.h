// Calls to a dtf program's routes, over kept-alive TLS connections (net/http_access.h) and never through a proxy.
//
// A remote error keeps its code and message. No connection, or no answer in time, is DTF_UNAVAILABLE with `reached`
// false. A refused token or certificate is DTF_DENIED.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "net/token.h"

// Nothing in it is needed once the call has started.
typedef struct {
    const char *address;
    const char *method;
    const char *path;   // with its query; see dtf_http_escape
    const json_t *body; // may be NULL; it must not change while a call with it is open
    double timeout;     // seconds on dtf_now's clock, for the whole call
} dtf_http_request;

// Text made safe as one segment of a path, or as a query's value. Freed with free().
DTF_NEVER_NULL char *dtf_http_escape(const char *text);

// Blocking calls, from any number of threads at once.
typedef struct dtf_http_client dtf_http_client;

dtf_http_client *dtf_http_client_new(const dtf_credentials *credentials);
void dtf_http_client_free(dtf_http_client *client);

// `reply` and `reached` may be NULL. `*reply` is a new reference, or NULL on failure; plain text comes as a string.
DTF_MUST_USE dtf_status dtf_http_call(dtf_http_client *client, const dtf_http_request *request, json_t **reply,
                                      bool *reached);

// Many calls at once, for one thread. They make progress only inside dtf_http_next.
typedef struct dtf_http_set dtf_http_set;

// The receiver owns `status` and `reply`, exactly one of which is set.
typedef struct {
    int64_t tag;
    dtf_status status;
    bool reached; // the peer answered, so the status is its own
    json_t *reply;
} dtf_http_completion;

dtf_http_set *dtf_http_set_new(const dtf_credentials *credentials);
void dtf_http_set_free(dtf_http_set *set);

// Every call that is not cancelled gives one completion, even if it could not start. Tags need not differ.
void dtf_http_start(dtf_http_set *set, int64_t tag, const dtf_http_request *request);

// False at the deadline, which is on dtf_now's clock, or when woken. It waits even when no call is open.
bool dtf_http_next(dtf_http_set *set, double deadline, dtf_http_completion *completion);

// The calls whose completions have not been taken.
size_t dtf_http_open_count(const dtf_http_set *set);

void dtf_http_cancel(dtf_http_set *set, int64_t tag);
void dtf_http_cancel_all(dtf_http_set *set);

// From any thread: makes the dtf_http_next in progress, or else the next one, return false.
void dtf_http_wake(dtf_http_set *set);
