#include "client/transfer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/json.h"
#include "client/state.h"

static const double least_timeout = 10;

struct dtf_transfer_link {
    const char *task;
    dtf_access *access;
};

static dtf_status take_table(const dtf_listed_tensor *listed, dtf_remote_tensor *tensor) {
    DTF_TRY(dtf_keyed_form_from_json(listed->table, &tensor->table));
    tensor->spec = (dtf_spec){DTF_FLOAT32, .shape = {2, {0, tensor->table.dim}}};
    DTF_EACH (piece, &listed->pieces) {
        if (piece->first_row >= tensor->table.parts)
            return dtf_fail(DTF_FAILED, "it has no part %" PRId64, piece->first_row);
        DTF_PUSH(&tensor->pieces, (dtf_remote_piece){piece->task, piece->address, piece->container, piece->key,
                                                     .part = (int)piece->first_row});
    }
    return DTF_OK;
}

static dtf_status take_tensor(const dtf_listed_tensor *listed, dtf_remote_tensor *tensor) {
    *tensor = (dtf_remote_tensor){.name = listed->name, .variable = listed->variable, .slot = listed->slot};
    if (listed->table)
        return take_table(listed, tensor);
    DTF_TRY(dtf_spec_from_json(listed->whole, &tensor->spec));
    int64_t all_rows = dtf_spec_rows(&tensor->spec), row_bytes = dtf_spec_row_bytes(&tensor->spec);
    DTF_EACH (piece, &listed->pieces) {
        if (piece->first_row > all_rows || piece->rows > all_rows - piece->first_row)
            return dtf_fail(DTF_FAILED, "found %" PRId64 " rows from row %" PRId64 " of %" PRId64, piece->rows,
                            piece->first_row, all_rows);
        DTF_PUSH(&tensor->pieces, (dtf_remote_piece){piece->task, piece->address, piece->container, piece->key,
                                                     piece->first_row * row_bytes, piece->rows * row_bytes, 0});
    }
    return DTF_OK;
}

dtf_status dtf_transfer_open(dtf_client *client, const char *run, const dtf_transfer_event *event,
                             dtf_transfer *transfer) {
    *transfer = (dtf_transfer){.purpose = event->purpose,
                               .coding = event->coding,
                               .step = event->step,
                               .head_start = event->head_start,
                               .client = client,
                               .run = run};
    DTF_EACH (listed, &event->tensors) {
        DTF_PUSH(&transfer->tensors, (dtf_remote_tensor){0});
        DTF_TRY_IN(take_tensor(listed, &transfer->tensors.items[transfer->tensors.count - 1]),
                   "the master's description of \"%s\"", listed->name);
    }
    return DTF_OK;
}

void dtf_transfer_close(dtf_transfer *transfer) {
    DTF_EACH (link, &transfer->links)
        dtf_access_close(link->access);
    DTF_EACH (tensor, &transfer->tensors)
        free(tensor->pieces.items);
    DTF_EACH (keys, &transfer->key_lists)
        free(*keys);
    free(transfer->key_lists.items);
    dtf_arena_free(&transfer->names);
    free(transfer->links.items);
    free(transfer->tensors.items);
}

static dtf_status reach(dtf_transfer *transfer, const dtf_remote_piece *piece, dtf_access **access) {
    dtf_client *client = transfer->client;
    if (dtf_client_is_cancelling(client))
        return dtf_fail(DTF_CANCELLED, "the run was cancelled");
    DTF_EACH (link, &transfer->links) {
        if (strcmp(link->task, piece->task) == 0) {
            *access = link->access;
            return DTF_OK;
        }
    }
    DTF_TRY(dtf_access_open(piece->address, client->credentials, transfer->run, piece->task,
                            fmax(client->timeout, least_timeout), access));
    DTF_PUSH(&transfer->links, (struct dtf_transfer_link){piece->task, *access});
    return DTF_OK;
}

// Exactly one of `out` and `in` is set.
static dtf_status move_bytes(dtf_transfer *transfer, const dtf_remote_piece *piece, int64_t offset, int64_t length,
                             char *out, const char *in) {
    int64_t end = DTF_MIN(offset + length, piece->offset + piece->bytes);
    for (int64_t at = DTF_MAX(offset, piece->offset); at < end; at += DTF_TRANSFER_CHUNK_BYTES) {
        int64_t count = DTF_MIN(end - at, DTF_TRANSFER_CHUNK_BYTES), within = at - piece->offset;
        dtf_access *access;
        DTF_TRY(reach(transfer, piece, &access));
        DTF_TRY(out ? dtf_access_read(access, piece->container, piece->key, within, count, out + (at - offset))
                    : dtf_access_write(access, piece->container, piece->key, within, count, in + (at - offset)));
    }
    return DTF_OK;
}

static dtf_status blame(dtf_status status, const dtf_remote_tensor *tensor, const dtf_remote_piece *piece) {
    if (status && status->code == DTF_NOT_FOUND) // the task has been restarted, and has forgotten the run
        status->code = DTF_UNAVAILABLE;
    return dtf_context(status, "\"%s\" on %s", tensor->name, piece->task);
}

dtf_status dtf_transfer_read(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset, int64_t length,
                             void *out) {
    int64_t done = 0;
    DTF_EACH (piece, &tensor->pieces) {
        int64_t end = DTF_MIN(piece->offset + piece->bytes - offset, length);
        if (piece->offset > offset + done || end <= done)
            continue;
        DTF_TRY(blame(move_bytes(transfer, piece, offset + done, end - done, (char *)out + done, NULL), tensor, piece));
        done = end;
    }
    if (done < length)
        return dtf_fail(DTF_FAILED, "no task holds byte %" PRId64 " of \"%s\"", offset + done, tensor->name);
    return DTF_OK;
}

dtf_status dtf_transfer_write(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset, int64_t length,
                              const void *bytes) {
    DTF_EACH (piece, &tensor->pieces)
        DTF_TRY(blame(move_bytes(transfer, piece, offset, length, NULL, bytes), tensor, piece));
    return DTF_OK;
}

dtf_status dtf_transfer_ask(dtf_transfer *transfer, const dtf_remote_tensor *table, const dtf_remote_piece *piece,
                            dtf_access_request *request) {
    dtf_access *access = NULL;
    request->container = piece->container;
    request->key = piece->key;
    dtf_status status = reach(transfer, piece, &access);
    return blame(status ? status : dtf_access_ask(access, request), table, piece);
}
