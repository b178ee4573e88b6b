// Headers and small frames are read many at a time into a staging buffer and copied out. Once a frame's destination is
// known, the rest of its payload is read straight there, with the staging buffer behind it for whatever follows.
#include "net/link.h"

#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "net/channel.h"

enum {
    STAGING_BYTES = 32 * 1024,
    BIG_FRAME_BYTES = 64 * 1024,
    STAGING_AFTER_BIG = 4 * 1024, // another big frame is likely, and what is staged of it is copied twice
    TURN_BYTES = 1024 * 1024,     // read from one link before the others get their turn
    MAX_PARTS = 256,              // of one gathered write
};

struct dtf_link {
    dtf_watcher watcher;
    dtf_loop *loop;
    dtf_link_handlers handlers;
    void *context;
    dtf_net_stream *stream;

    dtf_outgoing *head, *tail;
    uint64_t head_written; // of its header and payload
    uint64_t sent_bytes;
    bool flushing;
    dtf_status write_error; // kept until the frames that did arrive have been read

    dtf_frame frame;
    uint64_t missing;  // of its payload; 0 between frames
    char *destination; // of the next byte; NULL throws it away
    bool idle_owed;
    uint64_t received_bytes;
    size_t staged; // between reads, only ever the start of a header
    uint8_t *staging;
};

// --- Sending

void dtf_link_send(dtf_link *link, dtf_outgoing *outgoing) {
    outgoing->header_bytes = dtf_frame_encode(&outgoing->frame, outgoing->header);
    outgoing->next = NULL;
    *(link->head ? &link->tail->next : &link->head) = outgoing;
    link->tail = outgoing;
}

static int gather(const dtf_link *link, struct iovec parts[MAX_PARTS], size_t *total) {
    int count = 0;
    uint64_t skip = link->head_written;
    for (dtf_outgoing *out = link->head; out && count + 2 <= MAX_PARTS; out = out->next) {
        struct iovec pieces[] = {{out->header, out->header_bytes},
                                 {(void *)out->payload, out->frame.bytes - out->withheld}};
        for (const struct iovec *piece = pieces; piece < pieces + 2; piece++) {
            if (skip >= piece->iov_len) {
                skip -= piece->iov_len;
                continue;
            }
            parts[count] = (struct iovec){(char *)piece->iov_base + skip, piece->iov_len - skip};
            *total += parts[count++].iov_len;
            skip = 0;
        }
        if (out->withheld)
            break;
    }
    return count;
}

static void retire(dtf_link *link, size_t written) {
    link->sent_bytes += written;
    link->head_written += written;
    for (dtf_outgoing *out; (out = link->head) && link->head_written >= out->header_bytes + out->frame.bytes;) {
        link->head_written -= out->header_bytes + out->frame.bytes;
        link->head = out->next;
        if (out->sent)
            out->sent(out);
    }
}

static bool has_bytes_to_write(const dtf_link *link) {
    const dtf_outgoing *out = link->head;
    return out && link->head_written < out->header_bytes + out->frame.bytes - out->withheld;
}

static void write_queue(dtf_link *link) {
    dtf_status status = DTF_OK;
    link->flushing = true;
    for (bool full = false; has_bytes_to_write(link) && !full && !status;) {
        struct iovec parts[MAX_PARTS];
        size_t offered = 0, written;
        int count = gather(link, parts, &offered);
        status = dtf_channel_send(link->stream, parts, count, &written);
        full = written < offered;
        retire(link, written);
    }
    link->flushing = false;
    if (link->head && !has_bytes_to_write(link) && link->head->starved_since == 0)
        link->head->starved_since = dtf_host_time();
    unsigned events = DTF_READABLE | (has_bytes_to_write(link) && !status ? DTF_WRITABLE : 0);
    link->write_error = dtf_status_first(status, dtf_loop_watch(link->loop, &link->watcher, events));
    if (link->write_error)
        dtf_net_stream_shutdown(link->stream); // so that reading comes to an end, and reports it
}

void dtf_link_flush(dtf_link *link) {
    // Not before there is a stream, nor after it has closed, nor while the loop waits for room.
    if (link->head && link->watcher.events == DTF_READABLE && !link->flushing && !link->write_error)
        write_queue(link);
}

// --- Receiving

static void go_idle(dtf_link *link) {
    if (link->idle_owed && link->handlers.on_idle)
        link->handlers.on_idle(link->context);
    link->idle_owed = false;
}

// Counts payload bytes that are in place.
static void advance(dtf_link *link, size_t bytes) {
    if (link->destination)
        link->destination += bytes;
    link->missing -= bytes;
    if (link->missing > 0)
        return;
    link->handlers.on_frame(link->context, &link->frame);
    link->idle_owed = true;
    if (link->frame.bytes >= BIG_FRAME_BYTES)
        go_idle(link);
}

static dtf_status unstage(dtf_link *link) {
    const uint8_t *next = link->staging, *end = next + link->staged;
    while (next < end) {
        if (link->missing == 0) {
            size_t header_bytes;
            DTF_TRY_IN(dtf_frame_decode(next, (size_t)(end - next), &link->frame, &header_bytes), "from %s",
                       link->stream->peer);
            if (header_bytes > (size_t)(end - next))
                break;
            next += header_bytes;
            void *destination = NULL;
            DTF_TRY(link->handlers.on_header(link->context, &link->frame, &destination));
            link->destination = destination;
            link->missing = link->frame.bytes;
        }
        size_t bytes = DTF_MIN(link->missing, (size_t)(end - next));
        if (link->destination)
            memcpy(link->destination, next, bytes);
        next += bytes;
        advance(link, bytes);
    }
    link->staged = (size_t)(end - next);
    memmove(link->staging, next, link->staged);
    return DTF_OK;
}

static dtf_status read_once(dtf_link *link, bool *drained) {
    size_t direct = link->destination ? DTF_MIN(link->missing, TURN_BYTES) : 0;
    size_t behind = STAGING_BYTES - link->staged;
    if (direct && link->frame.bytes >= BIG_FRAME_BYTES)
        behind = direct < link->missing ? 0 : STAGING_AFTER_BIG;
    struct iovec parts[] = {{link->destination, direct}, {link->staging + link->staged, behind}};
    size_t got;
    dtf_status status = dtf_channel_receive(link->stream, direct ? parts : parts + 1, direct ? 2 : 1, &got);
    *drained = got < direct + behind;
    link->received_bytes += got;
    direct = DTF_MIN(direct, got);
    if (direct)
        advance(link, direct);
    link->staged += got - direct;
    return dtf_status_first(unstage(link), status);
}

static void read_turn(dtf_link *link) {
    dtf_status status = DTF_OK;
    uint64_t enough = link->received_bytes + TURN_BYTES;
    for (bool drained = false;
         !status && !drained && (link->received_bytes < enough || dtf_channel_has_buffered(link->stream));)
        status = read_once(link, &drained);
    go_idle(link);
    if (!status)
        return;
    dtf_loop_unwatch(link->loop, &link->watcher);
    dtf_net_stream_shutdown(link->stream);
    if (status->code == DTF_UNAVAILABLE) {
        status = dtf_status_first(link->write_error, status);
        link->write_error = DTF_OK;
    }
    link->handlers.on_closed(link->context, status);
}

static void on_ready(dtf_watcher *watcher, unsigned events) {
    dtf_link *link = DTF_OWNER(watcher, dtf_link, watcher);
    if (events & DTF_WRITABLE && !link->write_error)
        write_queue(link);
    if (events & DTF_READABLE || dtf_channel_has_buffered(link->stream))
        read_turn(link);
}

// --- Life

dtf_link *dtf_link_new(dtf_loop *loop, const dtf_link_handlers *handlers, void *context) {
    dtf_link *link = DTF_NEW(dtf_link);
    link->loop = loop;
    link->handlers = *handlers;
    link->context = context;
    link->staging = dtf_realloc(NULL, STAGING_BYTES, 1); // not zeroed, so that a quiet link never touches most of it
    return link;
}

dtf_status dtf_link_attach(dtf_link *link, dtf_net_stream *stream) {
    if (link->stream) {
        dtf_status status = dtf_invalid("%s opened a second tensor stream for one link", stream->peer);
        dtf_net_stream_close(stream);
        return status;
    }
    link->stream = stream;
    link->watcher = (dtf_watcher){.fd = stream->fd, .ready = on_ready};
    bool waiting = link->head || dtf_channel_has_buffered(stream);
    return dtf_loop_watch(link->loop, &link->watcher, DTF_READABLE | (waiting ? DTF_WRITABLE : 0));
}

uint64_t dtf_link_sent_bytes(const dtf_link *link) {
    return link->sent_bytes;
}

uint64_t dtf_link_received_bytes(const dtf_link *link) {
    return link->received_bytes;
}

void dtf_link_free(dtf_link *link) {
    if (!link)
        return;
    dtf_loop_unwatch(link->loop, &link->watcher);
    dtf_net_stream_close(link->stream);
    dtf_status_free(link->write_error);
    free(link->staging);
    free(link);
}
