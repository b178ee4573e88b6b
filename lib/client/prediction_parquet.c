// Predictions as Parquet. A node with any axes besides the batch's is one flat list.
#include <string.h>

#include "base/memory.h"
#include "client/prediction_format.h"
#include "client/value_text.h"

typedef struct {
    dtf_parquet_writer *output;
    const dtf_prediction_field *fields;
    size_t count;
} writer;

static dtf_status create(const char *path, const dtf_prediction_field *fields, size_t count, void **out) {
    DTF_AUTO_FREE dtf_parquet_field *schema = DTF_NEW_ARRAY(dtf_parquet_field, count);
    for (size_t i = 0; i < count; i++)
        schema[i] = (dtf_parquet_field){fields[i].name, fields[i].type, .list = fields[i].shape.rank > 0};
    dtf_parquet_writer *output;
    DTF_TRY(dtf_parquet_create(path, schema, count, &output));
    writer *self = *out = DTF_NEW(writer);
    *self = (writer){output, fields, count};
    return DTF_OK;
}

static void put_value(const writer *self, size_t field, dtf_value value) {
    dtf_parquet_field_type type = self->fields[field].type;
    if (value.kind == DTF_VALUE_NULL) {
        dtf_parquet_put_null(self->output, field);
    } else if (dtf_value_is_text(value)) {
        dtf_parquet_put_text(self->output, field, value.text, value.length);
    } else if (type == DTF_PARQUET_AS_TEXT || type == DTF_PARQUET_AS_BYTES) {
        dtf_phrase text = dtf_value_text(value);
        dtf_parquet_put_text(self->output, field, text.chars, strlen(text.chars));
    } else if (type == DTF_PARQUET_AS_FLOAT || type == DTF_PARQUET_AS_DOUBLE) {
        dtf_parquet_put_real(self->output, field, dtf_value_is_real(value) ? value.real : (double)value.integer);
    } else {
        dtf_parquet_put_integer(self->output, field, value.integer);
    }
}

static dtf_status write_row(void *file, const dtf_value *values) {
    const writer *self = file;
    for (size_t field = 0; field < self->count; field++)
        for (int64_t i = 0; i < self->fields[field].width; i++)
            put_value(self, field, *values++);
    return dtf_parquet_end_row(self->output);
}

static dtf_status finish(void *file, int64_t promised_rows) {
    DTF_AUTO_FREE writer *self = file;
    return dtf_parquet_finish(self->output, promised_rows);
}

static void abandon(void *file) {
    DTF_AUTO_FREE writer *self = file;
    dtf_parquet_abandon(self->output);
}

const dtf_prediction_format dtf_parquet_predictions = {".parquet", true, create, write_row, finish, abandon};
