// Reading and writing a run's stored tensors over the tensor stream: --init, --export, feeds, fetches, and one task
// copying from another.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "net/stream.h"

// A request is a SELECT frame, whose payload is the container's name, a zero byte and the key; then a READ or WRITE
// with the byte offset as its step. A READ's length is its one dimension. Each READ and WRITE is answered by DATA, or
// by REFUSED with an error as JSON.
// A table takes ASK instead, with a question as its edge and a number as its step; DATA then has a number as its step.
enum {
    DTF_ACCESS_SELECT = 0x80,
    DTF_ACCESS_READ,
    DTF_ACCESS_WRITE,
    DTF_ACCESS_DATA,
    DTF_ACCESS_REFUSED,
    DTF_ACCESS_ASK,
};

// What is given, and what comes back. Cursors and records are those of keyed/records.h.
typedef enum {
    DTF_NO_QUESTION,
    DTF_ASK_STEPS,   // -> how many steps it has made
    DTF_ASK_KEYS,    // a cursor -> the next, and some keys that have rows
    DTF_ASK_ROWS,    // a cursor -> the next, and some records
    DTF_ASK_WAITING, // likewise
    DTF_ASK_VALUES,  // a count, with so many keys, a slot's name and a zero byte -> that slot of their rows
    DTF_ADD_ROWS,    // a record's size, with records -> how many were new
    DTF_ADD_WAITING, // likewise
} dtf_table_question;

// No frame's payload is longer.
enum { DTF_ACCESS_CHUNK_BYTES = 1 << 20 };

typedef struct {
    const char *container, *key;
    bool writes;
    int64_t offset; // not checked; of a question, its number and then the answer's
    int64_t length; // of `bytes`, from 0 to DTF_ACCESS_CHUNK_BYTES; of a question, its own and then the answer's
    void *bytes;    // to store, or to fill; of a question, with room for DTF_ACCESS_CHUNK_BYTES
    uint32_t question;
} dtf_access_request;

// --- The end that asks

typedef struct dtf_access dtf_access;

// `timeout` bounds the connection and each chunk. A task that is gone or late is DTF_UNAVAILABLE.
DTF_MUST_USE dtf_status dtf_access_open(const char *address, const dtf_credentials *credentials, const char *run,
                                        const char *task, double timeout, dtf_access **out);

// Takes a stream that has been accepted.
dtf_access *dtf_access_new(dtf_net_stream *stream, const char *task, double timeout);

// NULL is allowed.
void dtf_access_close(dtf_access *access);

// The run's own container is "". After an error the connection is good only for closing.
DTF_MUST_USE dtf_status dtf_access_read(dtf_access *access, const char *container, const char *key, int64_t offset,
                                        int64_t length, void *out);
DTF_MUST_USE dtf_status dtf_access_write(dtf_access *access, const char *container, const char *key, int64_t offset,
                                         int64_t length, const void *bytes);

DTF_MUST_USE dtf_status dtf_access_ask(dtf_access *access, dtf_access_request *request);

// --- The task's end

// The other end gets its error.
typedef dtf_status dtf_access_handler(void *context, dtf_access_request *request);

// Returns when the stream ends, is idle for ten minutes, or brings something other than a request.
void dtf_access_serve(dtf_net_stream *stream, dtf_access_handler *handler, void *context);
