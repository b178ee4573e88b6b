// How a tensor stream opens. Only for lib/net and its tests.
//
// Each end sends a preamble, the dialer first: the 4 bytes of DTF_STREAM_MAGIC, a little-endian u16 wire version, a
// byte that is 1 for TLS, and a zero. Both hang up unless the two are equal, so a token never goes to another kind of
// server. Then come the TLS handshake, if any; the dialer's {"token", "hello"}; and the verdict, {} or {"error"}. Each
// of these messages is JSON after its length as a little-endian u32.
#pragma once

#include "net/stream.h"

// No HTTP method or TLS record starts with its first byte.
#define DTF_STREAM_MAGIC "\211DTF"

enum { DTF_PREAMBLE_BYTES = 8 };

// The accepting side, up to the hello, which is a new reference. A dialer that is refused has been told why.
DTF_MUST_USE dtf_status dtf_handshake_admit(dtf_net_stream *stream, const dtf_credentials *credentials, double deadline,
                                            json_t **hello);

// Takes an admitted stream: the handler, which may be NULL, accepts it, or else it is refused and closed.
void dtf_handshake_offer(dtf_net_stream *stream, json_t *hello, dtf_net_stream_handler *handler, void *context);
