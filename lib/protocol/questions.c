#include "protocol/questions.h"

#include <string.h>

#include "keyed/records.h"

static dtf_status read_records(dtf_keyed *table, dtf_keyed_kind kind, size_t bytes, dtf_access_request *request) {
    dtf_keyed_scan scan = {kind, bytes, false, DTF_MAX(request->offset, 0)};
    request->length =
        dtf_keyed_read(table, &scan, DTF_ACCESS_CHUNK_BYTES / (int64_t)bytes, request->bytes) * (int64_t)bytes;
    request->offset = scan.cursor;
    return DTF_OK;
}

static dtf_status gather(dtf_keyed *table, dtf_access_request *request) {
    const dtf_keyed_form *form = dtf_keyed_form_of(table);
    const char *slot = request->bytes;
    int64_t count = request->offset, row_bytes = form->dim * (int64_t)sizeof(float);
    if (count < 0 || count > DTF_ACCESS_CHUNK_BYTES / row_bytes || request->length <= count * (int64_t)sizeof(int64_t))
        return dtf_invalid("that many keys do not fit the request or its answer");
    slot += count * (int64_t)sizeof(int64_t);
    int column = ((const char *)request->bytes)[request->length - 1] ? -1 : dtf_keyed_column(form, slot);
    if (column < 0)
        return dtf_invalid("the table has no such slot");
    DTF_AUTO_FREE int64_t *keys = DTF_NEW_ARRAY(int64_t, count);
    memcpy(keys, request->bytes, (size_t)count * sizeof *keys);
    dtf_keyed_lock_shared(table);
    dtf_keyed_gather(table, keys, count, column, request->bytes, NULL);
    dtf_keyed_unlock(table);
    request->length = count * row_bytes;
    return DTF_OK;
}

static dtf_status add_records(dtf_keyed *table, dtf_keyed_kind kind, dtf_access_request *request) {
    int64_t size = (int64_t)dtf_keyed_record_bytes(dtf_keyed_form_of(table), kind), length = request->length;
    if (request->offset != size || length % size)
        return dtf_invalid("those are not records of this table");
    request->length = 0;
    return dtf_keyed_add(table, kind, request->bytes, length / size, &request->offset);
}

dtf_status dtf_table_answer(dtf_keyed *table, dtf_access_request *request) {
    const dtf_keyed_form *form = dtf_keyed_form_of(table);
    switch (request->question) {
    case DTF_ASK_STEPS:
        request->offset = dtf_keyed_steps(table);
        request->length = 0;
        return DTF_OK;
    case DTF_ASK_KEYS:
        return read_records(table, DTF_KEYED_ROWS, sizeof(int64_t), request);
    case DTF_ASK_ROWS:
        return read_records(table, DTF_KEYED_ROWS, dtf_keyed_record_bytes(form, DTF_KEYED_ROWS), request);
    case DTF_ASK_WAITING:
        return read_records(table, DTF_KEYED_WAITING, dtf_keyed_record_bytes(form, DTF_KEYED_WAITING), request);
    case DTF_ASK_VALUES:
        return gather(table, request);
    case DTF_ADD_ROWS:
        return add_records(table, DTF_KEYED_ROWS, request);
    case DTF_ADD_WAITING:
        return add_records(table, DTF_KEYED_WAITING, request);
    default:
        return dtf_invalid("\"%s\" is a table, and has no bytes at an offset", request->key);
    }
}
