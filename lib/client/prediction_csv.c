// Predictions as CSV that a spreadsheet opens safely: no text can become a formula.
#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "client/prediction_lines.h"
#include "client/value_text.h"
#include "formats/decimal.h"

static void put_text(dtf_text *line, const char *text, size_t length) {
    // A spreadsheet runs a cell that starts with one of these, and shows it as it is after an apostrophe.
    size_t spaces = 0;
    while (spaces < length && text[spaces] == ' ')
        spaces++;
    dtf_decimal number;
    bool formula =
        spaces < length && strchr("=+-@\t\r\n", text[spaces]) && !dtf_decimal_parse(text, length, '.', &number);
    // The other separators are quoted too, since a spreadsheet may take one for the delimiter.
    bool quoted = length == 0 || spaces > 0;
    for (size_t i = 0; i < length; i++)
        quoted = quoted || strchr(",;|\t\"\r\n", text[i]);
    dtf_text_append(line, "\"", quoted);
    dtf_text_append(line, "'", formula);
    for (size_t i = 0; i < length; i++)
        dtf_text_append(line, text[i] == '"' ? "\"\"" : text + i, text[i] == '"' ? 2 : 1);
    dtf_text_append(line, "\"", quoted);
}

static dtf_status end_line(dtf_line_writer *self) {
    dtf_text_append(&self->line, "\n", 1);
    size_t length = self->line.length;
    self->line.length = 0;
    return dtf_new_file_write(self->output, self->line.chars, length);
}

static bool is_ascii(const char *text) {
    while (text && *text && (unsigned char)*text < 0x80)
        text++;
    return !text || !*text;
}

static bool has_column_per_class(const dtf_prediction_field *field) {
    return field->type == DTF_PARQUET_AS_FLOAT && field->width == (int64_t)json_array_size(field->classes);
}

static bool has_ascii_names(const dtf_prediction_field *field) {
    bool ascii = is_ascii(field->name);
    for (size_t i = 0; i < json_array_size(field->classes); i++)
        ascii = ascii && is_ascii(json_string_value(json_array_get(field->classes, i)));
    return ascii;
}

static char *title_of(const dtf_prediction_field *field, int64_t column, bool bare_classes) {
    if (!has_column_per_class(field))
        return field->width == 1 ? dtf_strdup(field->name) : dtf_format("%s_%" PRId64, field->name, column);
    const json_t *class = json_array_get(field->classes, (size_t)column);
    DTF_AUTO_FREE char *name = json_is_string(class) ? dtf_strdup(json_string_value(class))
                                                     : dtf_format("%" JSON_INTEGER_FORMAT, json_integer_value(class));
    return bare_classes ? dtf_strdup(name) : dtf_format("%s_%s", field->name, name);
}

// Classes stand alone in the header unless two columns would then have one name.
static bool takes_bare_classes(const dtf_line_writer *self) {
    json_auto_t *titles = json_object();
    int by_class = 0;
    size_t columns = 0;
    for (const dtf_prediction_field *field = self->fields; field < self->fields + self->count; field++) {
        by_class += has_column_per_class(field);
        int64_t count = has_column_per_class(field) ? field->width : 1;
        for (int64_t column = 0; column < count; column++, columns++) {
            DTF_AUTO_FREE char *title = title_of(field, column, true);
            json_object_set_new_nocheck(titles, title, json_true());
        }
    }
    return by_class == 1 && json_object_size(titles) == columns;
}

static dtf_status write_header(dtf_line_writer *self) {
    bool ascii = true, bare_classes = takes_bare_classes(self);
    for (size_t i = 0; i < self->count; i++)
        ascii = ascii && has_ascii_names(&self->fields[i]);
    // Without a byte-order mark, Excel takes UTF-8 for the system's own encoding.
    dtf_text_append(&self->line, "\xef\xbb\xbf", ascii ? 0 : 3);
    for (size_t i = 0; i < self->count; i++) {
        for (int64_t column = 0; column < self->fields[i].width; column++) {
            DTF_AUTO_FREE char *title = title_of(&self->fields[i], column, bare_classes);
            dtf_text_append(&self->line, ",", i > 0 || column > 0);
            put_text(&self->line, title, strlen(title));
        }
    }
    return end_line(self);
}

static dtf_status create(const char *path, const dtf_prediction_field *fields, size_t count, void **out) {
    void *file;
    DTF_TRY(dtf_line_writer_create(path, fields, count, &file));
    dtf_status status = write_header(file);
    if (status)
        dtf_line_writer_abandon(file);
    else
        *out = file;
    return status;
}

static dtf_status write_row(void *file, const dtf_value *values) {
    dtf_line_writer *self = file;
    for (size_t i = 0; i < self->count; i++) {
        for (int64_t column = 0; column < self->fields[i].width; column++, values++) {
            dtf_text_append(&self->line, ",", i > 0 || column > 0);
            if (dtf_value_is_text(*values)) {
                put_text(&self->line, values->text, values->length);
            } else {
                dtf_phrase text = dtf_value_text(*values);
                dtf_text_append(&self->line, text.chars, strlen(text.chars));
            }
        }
    }
    self->rows++;
    return end_line(self);
}

const dtf_prediction_format dtf_csv_predictions = {
    ".csv", false, create, write_row, dtf_line_writer_finish, dtf_line_writer_abandon};
