// Network addresses as users write them: host:port or [::1]:2222, with or without grpc://.
#pragma once

#include "base/status.h"

enum { DTF_MAX_HOST = 253 };

typedef struct {
    char host[DTF_MAX_HOST + 1]; // without brackets
    int port;                    // 0 asks a listener for any free one
} dtf_address;

typedef struct {
    char chars[DTF_MAX_HOST + sizeof "[]:65535"];
} dtf_address_phrase;

DTF_MUST_USE dtf_status dtf_address_parse(const char *text, dtf_address *address);

// The canonical form: no scheme, and the host in lower case.
dtf_address_phrase dtf_address_text(const dtf_address *address);
