#include "client/tables.h"

#include <inttypes.h>
#include <string.h>

#include "base/headroom.h"
#include "checkpoint/table_read.h"
#include "keyed/sort.h"

// --- Exporting

typedef DTF_VEC(int64_t) key_list;

static dtf_status append_keys(key_list *keys, const char *name, const void *more, size_t count) {
    if (keys->count + count > keys->capacity) {
        size_t capacity = keys->count + count + keys->count / 8;
        DTF_TRY(dtf_check_headroom((double)((capacity - keys->capacity) * sizeof(int64_t)), "the keys of table \"%s\"",
                                   name));
        keys->items = dtf_realloc(keys->items, keys->capacity = capacity, sizeof(int64_t));
    }
    if (count)
        memcpy(keys->items + keys->count, more, count * sizeof(int64_t));
    keys->count += count;
    return DTF_OK;
}

static dtf_status fetch_keys(dtf_transfer *transfer, const dtf_remote_tensor *table, key_list *keys) {
    DTF_AUTO_FREE void *chunk = dtf_calloc(DTF_ACCESS_CHUNK_BYTES, 1);
    DTF_EACH (piece, &table->pieces) {
        dtf_access_request ask = {.question = DTF_ASK_KEYS, .offset = DTF_KEYED_FIRST_CURSOR, .bytes = chunk};
        while (ask.offset > 0) {
            ask.length = 0;
            DTF_TRY(dtf_transfer_ask(transfer, table, piece, &ask));
            DTF_TRY(append_keys(keys, table->name, chunk, (size_t)ask.length / sizeof(int64_t)));
        }
    }
    keys->count = dtf_keys_sort_distinct(keys->items, keys->count);
    return DTF_OK;
}

static void add_flat(dtf_transfer *transfer, size_t place, const char *suffix, dtf_spec spec) {
    const dtf_remote_tensor *table = &transfer->tensors.items[place];
    dtf_remote_tensor flat = {dtf_arena_format(&transfer->names, "%s/%s", table->name, suffix),
                              table->variable,
                              suffix,
                              spec,
                              .table = table->table,
                              .keys = table->keys};
    DTF_EACH (piece, &table->pieces)
        DTF_PUSH(&flat.pieces, *piece);
    DTF_PUSH(&transfer->tensors, flat);
}

dtf_status dtf_tables_flatten(dtf_transfer *transfer) {
    for (size_t i = 0, count = transfer->tensors.count; i < count; i++) {
        dtf_remote_tensor *table = &transfer->tensors.items[i];
        if (!table->table.dim)
            continue;
        key_list keys = {0};
        dtf_status status = fetch_keys(transfer, table, &keys);
        DTF_PUSH(&transfer->key_lists, keys.items);
        DTF_TRY(status);
        table->keys = keys.items;
        table->spec.shape.dims[0] = (int64_t)keys.count;
        if (dtf_keyed_column(&table->table, "ema") > 0)
            add_flat(transfer, i, "ema", table->spec);
        add_flat(transfer, i, "keys", (dtf_spec){DTF_INT64, .shape = {1, {(int64_t)keys.count}}});
    }
    return DTF_OK;
}

static dtf_status read_rows(dtf_transfer *transfer, const dtf_remote_tensor *tensor, const int64_t *keys, int64_t count,
                            char *out) {
    size_t row_bytes = (size_t)dtf_spec_row_bytes(&tensor->spec);
    DTF_AUTO_FREE int64_t *chunk = dtf_calloc(DTF_ACCESS_CHUNK_BYTES, 1), *places = DTF_NEW_ARRAY(int64_t, count);
    DTF_EACH (piece, &tensor->pieces) {
        int64_t own = 0;
        for (int64_t i = 0; i < count; i++) {
            chunk[own] = keys[i];
            places[own] = i;
            own += dtf_key_part(keys[i], tensor->table.parts) == piece->part;
        }
        memcpy(chunk + own, tensor->slot, strlen(tensor->slot) + 1);
        dtf_access_request ask = {.question = DTF_ASK_VALUES,
                                  .offset = own,
                                  .length = own * (int64_t)sizeof *chunk + (int64_t)strlen(tensor->slot) + 1,
                                  .bytes = chunk};
        DTF_TRY(dtf_transfer_ask(transfer, tensor, piece, &ask));
        if (ask.length != own * (int64_t)row_bytes)
            return dtf_fail(DTF_FAILED, "%s did not send the rows of \"%s\" that it was asked for", piece->task,
                            tensor->name);
        for (int64_t i = 0; i < own; i++)
            memcpy(out + (size_t)places[i] * row_bytes, (const char *)chunk + (size_t)i * row_bytes, row_bytes);
    }
    return DTF_OK;
}

dtf_status dtf_table_read_flat(dtf_transfer *transfer, const dtf_remote_tensor *tensor, int64_t offset, int64_t length,
                               void *out) {
    if (tensor->spec.dtype == DTF_INT64) {
        memcpy(out, (const char *)tensor->keys + offset, (size_t)length);
        return DTF_OK;
    }
    int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec), end = offset + length;
    int64_t most = DTF_ACCESS_CHUNK_BYTES / DTF_MAX(row_bytes, 2 * (int64_t)sizeof(int64_t));
    DTF_AUTO_FREE char *rows = dtf_calloc((size_t)most, (size_t)row_bytes);
    for (int64_t at = offset; at < end;) {
        int64_t first = at / row_bytes, count = DTF_MIN(dtf_ceil_div(end, row_bytes) - first, most);
        int64_t taken = DTF_MIN((first + count) * row_bytes, end) - at;
        DTF_TRY(read_rows(transfer, tensor, tensor->keys + first, count, rows));
        memcpy((char *)out + (at - offset), rows + at % row_bytes, (size_t)taken);
        at += taken;
    }
    return DTF_OK;
}

// --- --init

typedef struct {
    dtf_transfer *transfer;
    const dtf_remote_tensor *table;
    bool has_repeats; // a task has passed over a key
} sending;

static dtf_status send_records(void *context, dtf_keyed_kind kind, const void *records, int64_t count) {
    sending *work = context;
    const dtf_keyed_form *form = &work->table->table;
    size_t size = dtf_keyed_record_bytes(form, kind);
    DTF_AUTO_FREE char *chunk = dtf_realloc(NULL, DTF_ACCESS_CHUNK_BYTES, 1);
    DTF_EACH (piece, &work->table->pieces) {
        size_t own = 0;
        for (const char *record = records; record < (const char *)records + (size_t)count * size; record += size)
            if (dtf_key_part(dtf_record_key(record), form->parts) == piece->part)
                memcpy(chunk + own++ * size, record, size);
        dtf_access_request ask = {.question = kind == DTF_KEYED_ROWS ? DTF_ADD_ROWS : DTF_ADD_WAITING,
                                  .offset = (int64_t)size,
                                  .length = (int64_t)(own * size),
                                  .bytes = chunk};
        if (own)
            DTF_TRY(dtf_transfer_ask(work->transfer, work->table, piece, &ask));
        work->has_repeats |= own && ask.offset != (int64_t)own;
    }
    return DTF_OK;
}

dtf_status dtf_table_send_saved(dtf_transfer *transfer, const dtf_remote_tensor *table, const dtf_saved_table *saved) {
    dtf_keyed_form whole = table->table;
    whole.part = 0;
    whole.parts = 1;
    return dtf_saved_table_stream(saved, (dtf_keyed_layout){&whole, 0}, send_records,
                                  &(sending){transfer, table, false});
}

// Spreads rows [first, first + count) of one of the file's tensors over as many records.
static dtf_status read_field(const dtf_tensor_file *file, size_t index, int64_t first, int64_t count, char *fields,
                             size_t record_bytes) {
    int64_t bytes = dtf_spec_row_bytes(dtf_tensor_file_spec(file, index));
    DTF_AUTO_FREE char *rows = dtf_realloc(NULL, (size_t)count, (size_t)bytes);
    DTF_TRY(dtf_tensor_file_read(file, index, first * bytes, count * bytes, rows));
    for (int64_t i = 0; i < count; i++)
        memcpy(fields + (size_t)i * record_bytes, rows + i * bytes, (size_t)bytes);
    return DTF_OK;
}

dtf_status dtf_table_send_flat(dtf_transfer *transfer, const dtf_remote_tensor *table, const dtf_tensor_file *file,
                               const dtf_flat_table *flat) {
    const dtf_keyed_form *form = &table->table;
    dtf_keyed_form given = {.dim = form->dim, .parts = 1};
    size_t sources[1 + DTF_KEYED_MOST_SLOTS] = {(size_t)flat->columns[0]};
    for (int i = 0; i < form->slot_count; i++) {
        if (flat->columns[i + 1] < 0)
            continue;
        given.slots[given.slot_count++] = form->slots[i];
        sources[given.slot_count] = (size_t)flat->columns[i + 1];
    }
    size_t given_size = dtf_keyed_record_bytes(&given, DTF_KEYED_ROWS), row_bytes = (size_t)form->dim * sizeof(float);
    size_t size = dtf_keyed_record_bytes(form, DTF_KEYED_ROWS);
    int64_t rows = dtf_spec_rows(dtf_tensor_file_spec(file, flat->keys)), most = DTF_ACCESS_CHUNK_BYTES / (int64_t)size;
    DTF_AUTO_FREE char *read = dtf_calloc((size_t)most, given_size), *records = dtf_calloc((size_t)most, size);
    sending work = {transfer, table, false};
    for (int64_t first = 0; first < rows; first += most) {
        int64_t count = DTF_MIN(rows - first, most);
        DTF_TRY(read_field(file, flat->keys, first, count, read, given_size));
        for (size_t column = 0; column <= (size_t)given.slot_count; column++)
            DTF_TRY(read_field(file, sources[column], first, count, read + sizeof(int64_t) + column * row_bytes,
                               given_size));
        for (size_t i = 0; i < (size_t)count; i++)
            dtf_keyed_convert((dtf_keyed_layout){&given, 0}, (dtf_keyed_layout){form, 0}, 0, DTF_KEYED_ROWS,
                              read + i * given_size, records + i * size);
        DTF_TRY(send_records(&work, DTF_KEYED_ROWS, records, count));
        if (work.has_repeats)
            return dtf_invalid("%s: \"%s\" has a key twice, within its first %" PRId64, dtf_tensor_file_path(file),
                               dtf_tensor_file_name(file, flat->keys), first + count);
    }
    return DTF_OK;
}
