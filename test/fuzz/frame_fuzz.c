// Bytes that arrive on a tensor stream. A link gets them in pieces whose size the first byte gives, and must deliver
// the frames that a plain walk over the whole finds.
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/memory.h"
#include "net/channel.h"
#include "net/link.h"

enum { MAX_PAYLOAD = 1 << 17, MAX_PIECES = 16 };

typedef struct {
    const uint8_t *next, *end; // of the plain walk
    uint8_t *payload;
    dtf_net_stream *stream;
    dtf_link *link;
    bool closed;
} receiver;

// The payload of the next frame that is whole and acceptable, or NULL.
static const uint8_t *walk(receiver *self, dtf_frame *frame) {
    size_t available = (size_t)(self->end - self->next), needed;
    dtf_status status = dtf_frame_decode(self->next, available, frame, &needed);
    bool whole = !status && needed <= available && frame->bytes <= DTF_MIN(available - needed, MAX_PAYLOAD);
    dtf_status_free(status);
    if (!whole)
        return NULL;
    const uint8_t *payload = self->next + needed;
    self->next = payload + frame->bytes;
    return payload;
}

static dtf_status on_header(void *context, const dtf_frame *frame, void **destination) {
    receiver *self = context;
    if (frame->bytes > MAX_PAYLOAD)
        return dtf_invalid("too big");
    free(self->payload);
    *destination = self->payload = frame->type % 2 ? NULL : malloc(frame->bytes);
    return DTF_OK;
}

static void on_frame(void *context, const dtf_frame *frame) {
    receiver *self = context;
    const uint8_t *start = self->next;
    uint8_t header[DTF_FRAME_MAX_HEADER];
    dtf_frame expected;
    const uint8_t *payload = walk(self, &expected);
    if (!payload || memcmp(header, start, dtf_frame_encode(frame, header)) != 0 ||
        (self->payload && memcmp(self->payload, payload, frame->bytes) != 0))
        abort();
}

static void on_closed(void *context, dtf_status status) {
    receiver *self = context;
    self->closed = true;
    dtf_status_free(status);
}

static void attach(void *context) {
    receiver *self = context;
    if (dtf_link_attach(self->link, self->stream))
        abort();
}

static void free_if_closed(void *context) {
    receiver *self = context;
    if (self->closed) {
        dtf_link_free(self->link);
        self->link = NULL;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static dtf_loop *loop;
    int ends[2];
    if (size == 0)
        return 0;
    if ((!loop && dtf_loop_new(&loop)) || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0)
        abort();
    receiver self = {.next = data + 1, .end = data + size, .stream = dtf_channel_new(ends[0], "peer")};
    self.link = dtf_link_new(loop, &(dtf_link_handlers){on_header, on_frame, NULL, on_closed}, &self);
    dtf_loop_call(loop, attach, &self);
    for (size_t sent = 1, pieces = 0; sent < size && self.link; pieces++) {
        size_t length = pieces < MAX_PIECES ? DTF_MIN(size - sent, data[0] + 1U) : size - sent;
        ssize_t result = send(ends[1], data + sent, length, MSG_NOSIGNAL);
        sent += (size_t)DTF_MAX(result, 0);
        dtf_loop_call(loop, free_if_closed, &self);
    }
    close(ends[1]);
    while (self.link)
        dtf_loop_call(loop, free_if_closed, &self);
    dtf_frame missed;
    if (walk(&self, &missed))
        abort();
    free(self.payload);
    return 0;
}
