// How a tensor stream opens. Only for lib/net and its tests.
//
// After a preamble in the clear comes TLS, and in it each end's proof that it has the token, which holds for that
// session alone. Then the dialer sends its hello, and gets a verdict. If both ends see that the kernel joins them
// directly, with nobody between, TLS ends there. dtf-access(7) has the bytes.
#pragma once

#include "net/stream.h"

// No HTTP method or TLS record starts with its first byte.
#define DTF_STREAM_MAGIC "\211DTF"

enum { DTF_PREAMBLE_BYTES = 8 };

// The accepting side: up to the proofs, and then the dialer's greeting, which is a new reference. A dialer that is
// refused has been told why.
DTF_MUST_USE dtf_status dtf_handshake_admit(dtf_net_stream *stream, const dtf_credentials *credentials,
                                            double deadline);
DTF_MUST_USE dtf_status dtf_handshake_hear(dtf_net_stream *stream, double deadline, json_t **greeting);

// Takes an admitted stream: the handler, which may be NULL, accepts it, or else it is refused and closed.
void dtf_handshake_offer(dtf_net_stream *stream, json_t *greeting, dtf_net_stream_handler *handler, void *context);

// The dialing side, in its two parts: up to the proofs, and from there to the verdict. `host` is the one dialled.
DTF_MUST_USE dtf_status dtf_handshake_prove(dtf_net_stream *stream, const char *host,
                                            const dtf_credentials *credentials, double deadline);
DTF_MUST_USE dtf_status dtf_handshake_greet(dtf_net_stream *stream, const dtf_credentials *credentials,
                                            const json_t *hello, double deadline);
