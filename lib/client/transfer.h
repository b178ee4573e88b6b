// The tensors of one `_transfer` event, read and written as whole tensors however they are cut among the tasks.
#pragma once

#include "base/memory.h"
#include "client/client.h"
#include "ir/tensor.h"
#include "keyed/form.h"
#include "protocol/access.h"

enum { DTF_TRANSFER_CHUNK_BYTES = 4 << 20 };

typedef struct {
    const char *task, *address, *container, *key;
    int64_t offset, bytes; // within the whole tensor
    int part;              // of a table
} dtf_remote_piece;

typedef struct {
    const char *name, *variable, *slot;
    dtf_spec spec;
    DTF_VEC(dtf_remote_piece) pieces;
    dtf_keyed_form table; // with a `dim` only for a Table, which client/tables.h reads and writes
    const int64_t *keys;  // of its rows, once it has been flattened
} dtf_remote_tensor;

// Its strings are borrowed from the event.
typedef struct {
    dtf_transfer_purpose purpose;
    DTF_VEC(dtf_remote_tensor) tensors;
    json_t *coding; // or NULL; see data/coding.h
    int64_t step;   // that the tensors are of
    dtf_head_start head_start;

    dtf_client *client;
    const char *run;
    DTF_VEC(struct dtf_transfer_link) links;
    DTF_VEC(int64_t *) key_lists;
    dtf_arena names;
} dtf_transfer;

// The transfer must be closed even after a failure.
DTF_MUST_USE dtf_status dtf_transfer_open(dtf_client *client, const char *run, const dtf_transfer_event *event,
                                          dtf_transfer *transfer);
void dtf_transfer_close(dtf_transfer *transfer);

// `offset` counts bytes of the whole tensor. A write reaches every copy. A task that is lost is DTF_UNAVAILABLE.
DTF_MUST_USE dtf_status dtf_transfer_read(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset,
                                          int64_t length, void *out);
DTF_MUST_USE dtf_status dtf_transfer_write(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset,
                                           int64_t length, const void *bytes);

// A question for one piece of a table. It fills in the container and the key.
DTF_MUST_USE dtf_status dtf_transfer_ask(dtf_transfer *transfer, const dtf_remote_tensor *table,
                                         const dtf_remote_piece *piece, dtf_access_request *request);
