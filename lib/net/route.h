// The routes of the control plane, which is JSON over HTTP.
#pragma once

#include <jansson.h>

#include "base/status.h"

#define DTF_VERSION_HEADER "Dtf-Wire-Version"

enum { DTF_MAX_WILDCARDS = 4, DTF_MAX_BODY_BYTES = 256 * 1000 * 1000 };

// All of it is borrowed until the handler returns; json_incref keeps the body.
typedef struct {
    const char *wildcards[DTF_MAX_WILDCARDS]; // what each `*` of the pattern matched, unescaped
    json_t *query;                            // an object of strings
    json_t *body;                             // an empty object if none was sent
    const char *peer_host;                    // numeric
    int connection_fd;                        // for dtf_caller_hold
} dtf_request;

// The connection that a request came on. A paused program's kernel keeps it open; it ends when the program does, or
// when its host has been silent for this long. The server never closes it for being idle.
typedef struct dtf_caller dtf_caller;

enum { DTF_SILENT_CALLER_SECONDS = 90 };

// A caller may be asked from any thread, and outlives the handler and the server. NULL may be released.
DTF_NEVER_NULL dtf_caller *dtf_caller_hold(const dtf_request *request);
bool dtf_caller_is_connected(const dtf_caller *caller);
void dtf_caller_release(dtf_caller *caller);

// Runs on the connection's own thread, and may block. It gives up its reference to `*reply`; left NULL, that is {}.
// An error is answered as {"error": {"code", "message"}} with 400 (invalid), 403 (denied), 404 (not found),
// 409 (cancelled), 500 (failed) or 503 (unavailable).
typedef dtf_status dtf_route_handler(void *context, const dtf_request *request, json_t **reply);

// A table ends with a row that has no method.
typedef struct {
    const char *method;
    const char *pattern; // "/v1/runs/*/events": a `*` is one whole segment
    dtf_route_handler *handler;
    const char *text_type; // if set, the reply is a JSON string, whose text is sent with this Content-Type
} dtf_route;
