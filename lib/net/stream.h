// The tensor stream: a connection between two programs that carries frames. These calls block until a deadline on
// dtf_now's clock; net/link.h runs a stream on the event loop. A peer that is gone or late is DTF_UNAVAILABLE, and
// after any error a stream is good only for closing.
#pragma once

#include <jansson.h>

#include "net/frame.h"
#include "net/token.h"

typedef struct dtf_net_stream dtf_net_stream;

enum { DTF_MAX_HELLO_BYTES = 64 * 1024 };

// Does not wait for a task that is down, but tries a broken handshake once more. When both ends have proved that they
// have the token it sends `hello`, an object that is borrowed and may be NULL.
// If the server's handler refuses, its status is returned, with its code.
DTF_MUST_USE dtf_status dtf_net_stream_dial(const char *address, const dtf_credentials *credentials,
                                            const json_t *hello, double deadline, dtf_net_stream **stream);

// A dialer that has the right version and token, and waits for the verdict.
typedef struct dtf_net_stream_offer dtf_net_stream_offer;

// A server's handler either returns an error, which the dialer gets, or calls dtf_net_stream_accept and returns DTF_OK.
// Each call has a thread of its own and may block, for a whole upload say; stopping the server waits for it.
typedef dtf_status dtf_net_stream_handler(void *context, json_t *hello, dtf_net_stream_offer *offer);

// Tells the dialer, so that frames may follow at once, and gives the stream to the caller.
DTF_NEVER_NULL dtf_net_stream *dtf_net_stream_accept(dtf_net_stream_offer *offer);

DTF_MUST_USE dtf_status dtf_net_stream_send_frame(dtf_net_stream *stream, const dtf_frame *frame, const void *payload,
                                                  double deadline);

DTF_MUST_USE dtf_status dtf_net_stream_receive_header(dtf_net_stream *stream, dtf_frame *frame, double deadline);

// The next `bytes` of the payload, which may be taken in pieces, and must all be taken before the next header.
DTF_MUST_USE dtf_status dtf_net_stream_receive_payload(dtf_net_stream *stream, void *destination, size_t bytes,
                                                       double deadline);

// From any thread, while the stream is not closed: makes the calls in progress, and later ones, fail.
void dtf_net_stream_shutdown(dtf_net_stream *stream);

// Frees the stream without waiting for the peer. NULL is allowed.
void dtf_net_stream_close(dtf_net_stream *stream);
