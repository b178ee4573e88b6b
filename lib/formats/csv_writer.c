#include "formats/csv_writer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "formats/decimal.h"
#include "formats/number.h"

struct dtf_csv_writer {
    dtf_new_file *output;
    const dtf_csv_tensor *tensors;
    size_t count;
    int64_t rows_written;
    dtf_text line;
};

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

static void put_integer(dtf_text *line, int64_t value) {
    char text[24];
    dtf_text_append(line, text, (size_t)snprintf(text, sizeof text, "%" PRId64, value));
}

static void put_class(dtf_text *line, const json_t *name) {
    if (json_is_string(name))
        put_text(line, json_string_value(name), json_string_length(name));
    else
        put_integer(line, json_integer_value(name));
}

// With the fewest digits that read back as the same float32.
static void put_real(dtf_text *line, float value) {
    char text[32] = "NaN";
    for (int digits = FLT_DIG; !isnan(value) && digits <= FLT_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, value);
        if ((float)strtod(text, NULL) == value)
            break;
    }
    dtf_text_append(line, text, strlen(text));
}

static void put_element(dtf_csv_writer *writer, const dtf_csv_tensor *tensor, const char *element) {
    dtf_dtype dtype = tensor->spec.dtype;
    if (dtype == DTF_STRING) {
        put_text(&writer->line, element, strnlen(element, (size_t)tensor->spec.text_width));
    } else if (dtype == DTF_FLOAT32) {
        float real;
        memcpy(&real, element, sizeof real);
        put_real(&writer->line, real);
    } else {
        int64_t integer;
        dtf_numbers_convert(dtf_number_type_of(dtype), element, 1, DTF_INT64, &integer);
        json_t *name =
            dtype == DTF_INT32 || dtype == DTF_INT64 ? json_array_get(tensor->classes, (size_t)integer) : NULL;
        if (name)
            put_class(&writer->line, name);
        else
            put_integer(&writer->line, integer);
    }
}

static dtf_status end_line(dtf_csv_writer *writer) {
    dtf_text_append(&writer->line, "\n", 1);
    size_t length = writer->line.length;
    writer->line.length = 0;
    return dtf_new_file_write(writer->output, writer->line.chars, length);
}

static bool is_ascii(const char *text) {
    while (text && *text && (unsigned char)*text < 0x80)
        text++;
    return !text || !*text;
}

static int64_t width_of(const dtf_csv_tensor *tensor) {
    return dtf_shape_span(&tensor->spec.shape, 1, tensor->spec.shape.rank);
}

static bool has_column_per_class(const dtf_csv_tensor *tensor) {
    return tensor->spec.dtype == DTF_FLOAT32 && width_of(tensor) == (int64_t)json_array_size(tensor->classes);
}

static bool has_ascii_names(const dtf_csv_tensor *tensor) {
    bool ascii = is_ascii(tensor->name);
    for (size_t i = 0; i < json_array_size(tensor->classes); i++)
        ascii = ascii && is_ascii(json_string_value(json_array_get(tensor->classes, i)));
    return ascii;
}

static char *title_of(const dtf_csv_tensor *tensor, int64_t column, bool bare_classes) {
    if (!has_column_per_class(tensor))
        return width_of(tensor) == 1 ? dtf_strdup(tensor->name) : dtf_format("%s_%" PRId64, tensor->name, column);
    const json_t *class = json_array_get(tensor->classes, (size_t)column);
    DTF_AUTO_FREE char *name = json_is_string(class) ? dtf_strdup(json_string_value(class))
                                                     : dtf_format("%" JSON_INTEGER_FORMAT, json_integer_value(class));
    return bare_classes ? dtf_strdup(name) : dtf_format("%s_%s", tensor->name, name);
}

static dtf_status write_header(dtf_csv_writer *writer) {
    bool ascii = true;
    int by_class = 0;
    for (size_t i = 0; i < writer->count; i++) {
        ascii = ascii && has_ascii_names(&writer->tensors[i]);
        by_class += has_column_per_class(&writer->tensors[i]);
    }
    // Without a byte-order mark, Excel takes UTF-8 for the system's own encoding.
    dtf_text_append(&writer->line, "\xef\xbb\xbf", ascii ? 0 : 3);
    for (size_t i = 0; i < writer->count; i++) {
        for (int64_t column = 0; column < width_of(&writer->tensors[i]); column++) {
            DTF_AUTO_FREE char *title = title_of(&writer->tensors[i], column, by_class == 1);
            dtf_text_append(&writer->line, ",", i > 0 || column > 0);
            put_text(&writer->line, title, strlen(title));
        }
    }
    return end_line(writer);
}

dtf_status dtf_csv_create(const char *path, const dtf_csv_tensor *tensors, size_t count, dtf_csv_writer **out) {
    dtf_csv_writer *writer = DTF_NEW(dtf_csv_writer);
    *writer = (dtf_csv_writer){.tensors = tensors, .count = count};
    dtf_status status = dtf_new_file_open(path, &writer->output);
    if (!status)
        status = write_header(writer);
    if (status)
        dtf_csv_abandon(writer);
    else
        *out = writer;
    return status;
}

static void put_row(dtf_csv_writer *writer, const void *const *rows, int64_t row) {
    for (size_t i = 0; i < writer->count; i++) {
        const dtf_csv_tensor *tensor = &writer->tensors[i];
        size_t size = dtf_spec_item_size(&tensor->spec);
        int64_t width = width_of(tensor);
        for (int64_t column = 0; column < width; column++) {
            dtf_text_append(&writer->line, ",", i > 0 || column > 0);
            put_element(writer, tensor, (const char *)rows[i] + (size_t)(row * width + column) * size);
        }
    }
}

dtf_status dtf_csv_append(dtf_csv_writer *writer, const void *const *rows, int64_t row_count) {
    locale_t previous = uselocale(dtf_number_locale());
    dtf_status status = DTF_OK;
    for (int64_t row = 0; !status && row < row_count; row++) {
        put_row(writer, rows, row);
        status = end_line(writer);
    }
    uselocale(previous);
    writer->rows_written += row_count;
    return status;
}

dtf_status dtf_csv_finish(dtf_csv_writer *writer) {
    dtf_status status = dtf_new_file_finish_counted(writer->output, "rows", writer->rows_written,
                                                    dtf_spec_rows(&writer->tensors->spec));
    writer->output = NULL;
    dtf_csv_abandon(writer);
    return status;
}

void dtf_csv_abandon(dtf_csv_writer *writer) {
    if (!writer)
        return;
    dtf_new_file_abandon(writer->output);
    free(writer->line.chars);
    free(writer);
}
