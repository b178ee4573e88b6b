// Predictions as JSON Lines: an object for each row.
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "client/prediction_lines.h"
#include "client/value_text.h"

static int append(const char *bytes, size_t length, void *line) {
    dtf_text_append(line, bytes, length);
    return 0;
}

static void put(dtf_text *line, const char *text) {
    dtf_text_append(line, text, strlen(text));
}

static dtf_status put_text(dtf_text *line, const char *text, size_t length) {
    json_auto_t *string = json_stringn(text, length);
    return json_dump_callback(string, append, line, JSON_ENCODE_ANY) == 0
               ? DTF_OK
               : dtf_invalid("found bytes that are not UTF-8, which JSON cannot hold; write a .parquet");
}

static dtf_status put_value(dtf_text *line, dtf_value value) {
    if (dtf_value_is_text(value))
        return put_text(line, value.text, value.length);
    dtf_phrase text = dtf_value_text(value);
    if (value.kind == DTF_VALUE_DATE || value.kind == DTF_VALUE_TIME)
        return put_text(line, text.chars, strlen(text.chars));
    // JSON has no NaN, and its only infinity is a number too large for a double.
    bool real = dtf_value_is_real(value);
    if (value.kind == DTF_VALUE_NULL || (real && isnan(value.real)))
        put(line, "null");
    else if (real && isinf(value.real))
        put(line, value.real < 0 ? "-1e999" : "1e999");
    else // a reader that infers types must not take a real for an integer
        dtf_text_printf(line, "%s%s", text.chars, real && !strpbrk(text.chars, ".e") ? ".0" : "");
    return DTF_OK;
}

static dtf_status put_nested(dtf_text *line, const dtf_shape *shape, int axis, const dtf_value **values) {
    if (axis == shape->rank)
        return put_value(line, *(*values)++);
    put(line, "[");
    for (int64_t i = 0; i < shape->dims[axis]; i++) {
        put(line, i ? "," : "");
        DTF_TRY(put_nested(line, shape, axis + 1, values));
    }
    put(line, "]");
    return DTF_OK;
}

static dtf_status write_row(void *file, const dtf_value *values) {
    dtf_line_writer *self = file;
    self->line.length = 0;
    for (const dtf_prediction_field *field = self->fields; field < self->fields + self->count; field++) {
        put(&self->line, field == self->fields ? "{" : ",");
        DTF_TRY(put_text(&self->line, field->name, strlen(field->name)));
        put(&self->line, ":");
        DTF_TRY_IN(put_nested(&self->line, &field->shape, 0, &values), "\"%s\"", field->name);
    }
    put(&self->line, "}\n");
    self->rows++;
    return dtf_new_file_write(self->output, self->line.chars, self->line.length);
}

const dtf_prediction_format dtf_jsonl_predictions = {
    ".jsonl", false, dtf_line_writer_create, write_row, dtf_line_writer_finish, dtf_line_writer_abandon};
