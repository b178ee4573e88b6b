// A tensor stream on the event loop: the path of a training step, which neither allocates nor blocks.
// Every function but dtf_link_new is for the loop's thread, where every callback runs too.
#pragma once

#include "net/loop.h"
#include "net/stream.h"

typedef struct dtf_link dtf_link;

// These are called by the loop itself, never from inside a dtf_link function. They may send and flush on any link.
typedef struct {
    // Checks the frame against the plan, and says where its payload goes: left NULL, it is thrown away.
    // An error closes the link, and comes back in on_closed.
    dtf_status (*on_header)(void *context, const dtf_frame *frame, void **destination);

    // The payload is whole.
    void (*on_frame)(void *context, const dtf_frame *frame);

    // After a batch of frames, and after each big one while it is still in cache. Optional.
    void (*on_idle)(void *context);

    // The last callback, after every frame that arrived whole. It owns `status`, which is never DTF_OK: even an orderly
    // close is DTF_UNAVAILABLE. The link must still be freed; what is queued on it, then or later, is never sent.
    void (*on_closed)(void *context, dtf_status status);
} dtf_link_handlers;

// Embedded in its owner, who sets the first four members, and keeps it and the payload unchanged until `sent`.
typedef struct dtf_outgoing {
    dtf_frame frame;
    const void *payload;

    // Bytes at the payload's end that are still being made, and hold up all later frames. Lower it, and then flush.
    uint64_t withheld;

    // Optional. Called in order, from inside dtf_link_flush or by the loop when the socket has room, but never from
    // dtf_link_send. It may send and flush, this same dtf_outgoing too.
    void (*sent)(struct dtf_outgoing *outgoing);

    double starved_since; // the link sets this, if it is 0, when only withheld bytes are left to write

    struct dtf_outgoing *next;
    size_t header_bytes;
    uint8_t header[DTF_FRAME_MAX_HEADER];
} dtf_outgoing;

// The handlers are copied. Frames may be queued at once, and wait for a stream.
dtf_link *dtf_link_new(dtf_loop *loop, const dtf_link_handlers *handlers, void *context);

// Takes the stream, even on failure; a second one is refused. Queued frames leave on the loop's next turn.
DTF_MUST_USE dtf_status dtf_link_attach(dtf_link *link, dtf_net_stream *stream);

// Only queues.
void dtf_link_send(dtf_link *link, dtf_outgoing *outgoing);

// Writes what the socket will take; the rest follows by itself. A failure comes later, as on_closed.
void dtf_link_flush(dtf_link *link);

// Headers included.
uint64_t dtf_link_sent_bytes(const dtf_link *link);
uint64_t dtf_link_received_bytes(const dtf_link *link);

// Drops the queue without callbacks, and closes without waiting for the peer. Not from inside this link's callbacks.
// If frames are still arriving, TCP resets the connection, and the last ones that were sent may be lost.
void dtf_link_free(dtf_link *link);
