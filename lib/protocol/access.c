#include "protocol/access.h"

#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "protocol/requests.h"

// A client may pause between requests, to write a slow disk say.
static const double IDLE_SECONDS = 600;

// --- The end that asks

struct dtf_access {
    dtf_net_stream *stream;
    char *task;
    double timeout;
};

dtf_access *dtf_access_new(dtf_net_stream *stream, const char *task, double timeout) {
    dtf_access *access = DTF_NEW(dtf_access);
    *access = (dtf_access){stream, dtf_strdup(task), timeout};
    return access;
}

dtf_status dtf_access_open(const char *address, const dtf_credentials *credentials, const char *run, const char *task,
                           double timeout, dtf_access **out) {
    json_auto_t *hello = dtf_stream_hello_write(&(dtf_stream_hello){DTF_STREAM_ACCESS, run, task, -1, -1});
    dtf_net_stream *stream = NULL;
    DTF_TRY_IN(dtf_net_stream_dial(address, credentials, hello, dtf_now() + timeout, &stream), "%s", task);
    *out = dtf_access_new(stream, task, timeout);
    return DTF_OK;
}

void dtf_access_close(dtf_access *access) {
    if (!access)
        return;
    dtf_net_stream_close(access->stream);
    free(access->task);
    free(access);
}

static dtf_status select_tensor(dtf_access *access, const char *container, const char *key) {
    DTF_AUTO_FREE dtf_text names = {0};
    dtf_text_append(&names, container, strlen(container) + 1);
    dtf_text_append(&names, key, strlen(key));
    dtf_frame frame = {.type = DTF_ACCESS_SELECT, .bytes = names.length};
    return dtf_net_stream_send_frame(access->stream, &frame, names.chars, dtf_now() + access->timeout);
}

// A question's answer may have any length up to `answer_bytes`, and its frame replaces the request.
static dtf_status exchange(dtf_access *access, dtf_frame *request, const void *payload, void *answer,
                           int64_t answer_bytes) {
    double deadline = dtf_now() + access->timeout;
    dtf_frame reply;
    DTF_TRY(dtf_net_stream_send_frame(access->stream, request, payload, deadline));
    DTF_TRY(dtf_net_stream_receive_header(access->stream, &reply, deadline));
    if (reply.type == DTF_ACCESS_DATA && (request->type == DTF_ACCESS_ASK ? reply.bytes <= (uint64_t)answer_bytes
                                                                          : reply.bytes == (uint64_t)answer_bytes)) {
        *request = reply;
        return reply.bytes ? dtf_net_stream_receive_payload(access->stream, answer, reply.bytes, deadline) : DTF_OK;
    }
    if (reply.type != DTF_ACCESS_REFUSED || reply.bytes > DTF_ACCESS_CHUNK_BYTES)
        return dtf_fail(DTF_FAILED, "the answer does not fit the request");
    DTF_AUTO_FREE char *text = dtf_calloc(reply.bytes + 1, 1);
    DTF_TRY(dtf_net_stream_receive_payload(access->stream, text, reply.bytes, deadline));
    json_auto_t *error = json_loads(text, 0, NULL);
    return dtf_status_from_json(error);
}

dtf_status dtf_access_read(dtf_access *access, const char *container, const char *key, int64_t offset, int64_t length,
                           void *out) {
    DTF_TRY_IN(select_tensor(access, container, key), "%s", access->task);
    for (int64_t done = 0; done < length; done += DTF_ACCESS_CHUNK_BYTES) {
        int64_t chunk = DTF_MIN(length - done, DTF_ACCESS_CHUNK_BYTES);
        dtf_frame request = {.type = DTF_ACCESS_READ, .step = offset + done, .shape = {1, {chunk}}};
        DTF_TRY_IN(exchange(access, &request, NULL, (char *)out + done, chunk), "%s", access->task);
    }
    return DTF_OK;
}

dtf_status dtf_access_write(dtf_access *access, const char *container, const char *key, int64_t offset, int64_t length,
                            const void *bytes) {
    DTF_TRY_IN(select_tensor(access, container, key), "%s", access->task);
    for (int64_t done = 0; done < length; done += DTF_ACCESS_CHUNK_BYTES) {
        int64_t chunk = DTF_MIN(length - done, DTF_ACCESS_CHUNK_BYTES);
        dtf_frame request = {.type = DTF_ACCESS_WRITE, .step = offset + done, .bytes = (uint64_t)chunk};
        DTF_TRY_IN(exchange(access, &request, (const char *)bytes + done, NULL, 0), "%s", access->task);
    }
    return DTF_OK;
}

dtf_status dtf_access_ask(dtf_access *access, dtf_access_request *request) {
    dtf_frame frame = {DTF_ACCESS_ASK, request->question, request->offset, .bytes = (uint64_t)request->length};
    DTF_TRY_IN(select_tensor(access, request->container, request->key), "%s", access->task);
    DTF_TRY_IN(exchange(access, &frame, request->bytes, request->bytes, DTF_ACCESS_CHUNK_BYTES), "%s", access->task);
    request->offset = frame.step;
    request->length = (int64_t)frame.bytes;
    return DTF_OK;
}

// --- The task's end

typedef struct {
    dtf_net_stream *stream;
    dtf_access_handler *handler;
    void *context;
    char *chunk;
    dtf_text selected; // the container's name, a zero byte, and the key
} serving;

static dtf_status copy_selected(const serving *self, const dtf_frame *frame, int64_t length, dtf_frame *answer) {
    if (length > DTF_ACCESS_CHUNK_BYTES)
        return dtf_invalid("at most %d bytes can be read at once", DTF_ACCESS_CHUNK_BYTES);
    const char *container = dtf_text_get(&self->selected);
    const char *key = container + DTF_MIN(strlen(container) + 1, self->selected.length);
    bool asks = frame->type == DTF_ACCESS_ASK, writes = frame->type == DTF_ACCESS_WRITE;
    dtf_access_request request = {container, key, writes, frame->step, length, self->chunk, asks ? frame->edge : 0};
    DTF_TRY(self->handler(self->context, &request));
    *answer =
        (dtf_frame){DTF_ACCESS_DATA, .step = asks ? request.offset : 0, .bytes = writes ? 0 : (uint64_t)request.length};
    return DTF_OK;
}

static dtf_status answer_request(serving *self) {
    double deadline = dtf_now() + IDLE_SECONDS;
    dtf_frame request;
    DTF_TRY(dtf_net_stream_receive_header(self->stream, &request, deadline));
    bool reading = request.type == DTF_ACCESS_READ && request.shape.rank == 1;
    if (request.bytes > DTF_ACCESS_CHUNK_BYTES ||
        !(reading || (request.type == DTF_ACCESS_ASK && request.edge) || request.type == DTF_ACCESS_WRITE ||
          request.type == DTF_ACCESS_SELECT))
        return dtf_invalid("not a request");
    if (request.bytes)
        DTF_TRY(dtf_net_stream_receive_payload(self->stream, self->chunk, request.bytes, deadline));
    if (request.type == DTF_ACCESS_SELECT) {
        self->selected.length = 0;
        dtf_text_append(&self->selected, self->chunk, request.bytes);
        return DTF_OK;
    }
    int64_t length = reading ? request.shape.dims[0] : (int64_t)request.bytes;
    dtf_frame answer = {0};
    dtf_status refusal = copy_selected(self, &request, length, &answer);
    if (!refusal)
        return dtf_net_stream_send_frame(self->stream, &answer, self->chunk, deadline);
    json_auto_t *error = dtf_status_to_json(refusal);
    dtf_status_free(refusal);
    DTF_AUTO_FREE char *text = json_dumps(error, JSON_COMPACT);
    return dtf_net_stream_send_frame(self->stream, &(dtf_frame){.type = DTF_ACCESS_REFUSED, .bytes = strlen(text)},
                                     text, deadline);
}

void dtf_access_serve(dtf_net_stream *stream, dtf_access_handler *handler, void *context) {
    serving self = {stream, handler, context, .chunk = dtf_calloc(DTF_ACCESS_CHUNK_BYTES, 1)};
    dtf_status ended = DTF_OK;
    while (!ended)
        ended = answer_request(&self);
    dtf_status_free(ended);
    free(self.chunk);
    free(self.selected.chars);
}
