// Frames of access to stored tensors, read as a task reads requests, and as a client reads answers.
#include <string.h>
#include <unistd.h>

#include "protocol/access.h"
#include "protocol/questions.h"
#include "stream_input.h"

// The answers to no more than this fit in the socket, where they stay.
enum { MOST_INPUT_BYTES = 1024, TENSOR_BYTES = 64, SECONDS = 60 };

typedef struct {
    char tensor[TENSOR_BYTES];
    dtf_keyed *table;
} stored;

static dtf_status copy(void *context, dtf_access_request *request) {
    stored *held = context;
    if (request->length < 0 || request->length > DTF_ACCESS_CHUNK_BYTES)
        abort();
    if (request->question)
        return dtf_table_answer(held->table, request);
    if (*request->container || strcmp(request->key, "w") != 0)
        return dtf_fail(DTF_UNAVAILABLE, "\"%s\" is not stored here", request->key);
    if (request->offset < 0 || request->offset > TENSOR_BYTES - request->length)
        return dtf_invalid("those bytes lie outside it");
    char *place = held->tensor + request->offset;
    memcpy(request->writes ? place : request->bytes, request->writes ? request->bytes : place, (size_t)request->length);
    return DTF_OK;
}

static void serve(const uint8_t *data, size_t size) {
    stored held = {.table = dtf_keyed_new("t", &(dtf_keyed_form){1, 5, .parts = 1})};
    int peer;
    dtf_net_stream *stream = fuzz_stream(data, size, &peer);
    dtf_access_serve(stream, copy, &held);
    dtf_keyed_free(held.table);
    dtf_net_stream_close(stream);
    close(peer);
}

static void ask(const uint8_t *data, size_t size) {
    char values[8];
    int peer;
    dtf_access *access = dtf_access_new(fuzz_stream(data, size, &peer), "task", SECONDS);
    dtf_status status = dtf_access_read(access, "", "w", 0, sizeof values, values);
    if (!status && memcmp(values, data + DTF_FRAME_MIN_HEADER + sizeof(int64_t) * data[1], sizeof values) != 0)
        abort();
    if (!status)
        status = dtf_access_write(access, "", "w", 0, sizeof values, values);
    if (status && !*status->message)
        abort();
    dtf_status_free(status);
    dtf_access_close(access);
    close(peer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size > MOST_INPUT_BYTES)
        return 0;
    serve(data, size);
    ask(data, size);
    return 0;
}
