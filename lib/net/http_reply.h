// What comes back from an HTTP call, and what it means. Only for lib/net and its tests.
#pragma once

#include <jansson.h>

#include "base/text.h"

// Empty when zeroed. DTF_AUTO_FREE works on one.
typedef struct {
    dtf_text body;
    char version[21]; // the header's text, cut short; empty without one
    bool is_json;
} dtf_http_reply;

// One line of the head, which is not terminated.
void dtf_http_reply_add_header(dtf_http_reply *reply, const char *line, size_t length);

// False once the body is too big.
bool dtf_http_reply_add_body(dtf_http_reply *reply, const char *bytes, size_t length);

// DTF_INVALID unless it is from a dtf program of this wire version.
DTF_MUST_USE dtf_status dtf_http_reply_check_version(const dtf_http_reply *reply, const char *peer, long code);

// The peer's own error, or else its document, a new reference. Plain text comes as a string.
DTF_MUST_USE dtf_status dtf_http_reply_read(const dtf_http_reply *reply, const char *peer, long code,
                                            json_t **document);
