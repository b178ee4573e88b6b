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
} dtf_request;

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
