#include "worker/tables.h"

#include <string.h>

dtf_status dtf_table_pull(dtf_access *access, const dtf_stored_tensor *tensor, dtf_go_ahead go_ahead) {
    dtf_keyed *table = dtf_stored_table(tensor);
    DTF_AUTO_FREE void *chunk = dtf_calloc(DTF_ACCESS_CHUNK_BYTES, 1);
    dtf_access_request ask = {tensor->declared.container, tensor->declared.key, .bytes = chunk,
                              .question = DTF_ASK_STEPS};
    DTF_TRY(dtf_access_ask(access, &ask));
    dtf_keyed_clear(table, ask.offset);
    for (dtf_keyed_kind kind = 0; kind < DTF_KEYED_KINDS; kind++) {
        int64_t size = (int64_t)dtf_keyed_record_bytes(dtf_keyed_form_of(table), kind);
        ask.question = kind == DTF_KEYED_ROWS ? DTF_ASK_ROWS : DTF_ASK_WAITING;
        for (ask.offset = DTF_KEYED_FIRST_CURSOR; ask.offset > 0;) {
            bool is_first = ask.offset == DTF_KEYED_FIRST_CURSOR;
            DTF_TRY(go_ahead.check(go_ahead.context));
            ask.length = 0;
            DTF_TRY(dtf_access_ask(access, &ask));
            if (is_first) // the cursor counts the records that are still to come
                DTF_TRY(dtf_keyed_expect(table, kind, ask.offset));
            DTF_TRY(dtf_keyed_add(table, kind, chunk, ask.length / size, NULL));
        }
    }
    return DTF_OK;
}

dtf_status dtf_table_copy_rows(dtf_keyed *copy, dtf_keyed *live, dtf_go_ahead go_ahead) {
    dtf_keyed_layout from = {dtf_keyed_form_of(live), dtf_keyed_steps(live)},
                     to = {dtf_keyed_form_of(copy), from.steps};
    dtf_keyed_scan scan = {DTF_KEYED_ROWS, dtf_keyed_record_bytes(from.form, DTF_KEYED_ROWS), false,
                           DTF_KEYED_FIRST_CURSOR};
    size_t size = dtf_keyed_record_bytes(to.form, DTF_KEYED_ROWS);
    int64_t most = DTF_ACCESS_CHUNK_BYTES / (int64_t)DTF_MAX(scan.bytes, size);
    DTF_AUTO_FREE char *records = dtf_calloc((size_t)most, scan.bytes), *converted = dtf_calloc((size_t)most, size);
    dtf_keyed_clear(copy, from.steps);
    DTF_TRY(dtf_keyed_expect(copy, DTF_KEYED_ROWS, dtf_keyed_size_of(live).rows));
    for (int64_t count; (count = dtf_keyed_read(live, &scan, most, records));) {
        size_t kept = 0;
        for (size_t i = 0; i < (size_t)count; i++)
            kept += dtf_keyed_convert(from, to, 0, DTF_KEYED_ROWS, records + i * scan.bytes, converted + kept * size);
        DTF_TRY(go_ahead.check(go_ahead.context));
        DTF_TRY(dtf_keyed_add(copy, DTF_KEYED_ROWS, converted, (int64_t)kept, NULL));
    }
    return DTF_OK;
}

float *dtf_table_sample(dtf_keyed *table, int64_t most, int64_t *count) {
    const dtf_keyed_form *form = dtf_keyed_form_of(table);
    int64_t most_rows = DTF_MAX(most / form->dim / form->parts, 1);
    float *values = DTF_NEW_ARRAY(float, most_rows * form->dim);
    *count = 0;
    dtf_keyed_lock_shared(table);
    int64_t limit = dtf_keyed_row_limit(table);
    for (int64_t number = 0; number < limit; number += dtf_ceil_div(limit, most_rows)) {
        const float *row = dtf_keyed_row(table, number, NULL);
        if (row)
            memcpy(values + *count, row, (size_t)form->dim * sizeof *row);
        *count += row ? form->dim : 0;
    }
    dtf_keyed_unlock(table);
    return values;
}
