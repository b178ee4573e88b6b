#include "protocol/table.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"

void dtf_table_put(dtf_table_writer *writer, int64_t number) {
    char digits[24];
    dtf_text_append(&writer->rows, digits, (size_t)snprintf(digits, sizeof digits, "%" PRId64 " ", number));
}

void dtf_table_end_row(dtf_table_writer *writer) {
    writer->rows.chars[writer->rows.length - 1] = '\n';
}

static void put_place(dtf_table_writer *writer, const char *text, json_t *value) {
    uintptr_t address = text ? (uintptr_t)text : (uintptr_t)value;
    size_t place = address ? (uintptr_t)dtf_int_map_get(&writer->places, address) : 0;
    if (address && !place) {
        writer->values = writer->values ? writer->values : json_array();
        json_array_append_new(writer->values, text ? dtf_json_text(text) : json_incref(value));
        place = json_array_size(writer->values);
        dtf_int_map_put(&writer->places, address, (void *)place); // NOLINT(performance-no-int-to-ptr)
    }
    dtf_table_put(writer, (int64_t)place);
}

void dtf_table_put_text(dtf_table_writer *writer, const char *text) {
    put_place(writer, text, NULL);
}

void dtf_table_put_value(dtf_table_writer *writer, json_t *value) {
    put_place(writer, NULL, value);
}

json_t *dtf_table_finish(dtf_table_writer *writer) {
    json_t *table = json_pack("{s:s, s:o}", "rows", dtf_text_get(&writer->rows), "values",
                              writer->values ? writer->values : json_array());
    free(writer->rows.chars);
    dtf_int_map_free(&writer->places);
    *writer = (dtf_table_writer){0};
    return table;
}

dtf_table_reader dtf_table_open(const json_t *table) {
    dtf_table_reader reader = {dtf_json_string_at(table, "rows"), .values = json_object_get(table, "values")};
    if (!json_is_string(json_object_get(table, "rows")) || !json_is_array(reader.values))
        reader.status = dtf_invalid("expected a table, with \"rows\" and \"values\"");
    return reader;
}

bool dtf_table_has_row(dtf_table_reader *reader) {
    reader->next += *reader->next == '\n';
    return !reader->status && *reader->next;
}

int64_t dtf_table_get(dtf_table_reader *reader, int64_t min, int64_t max) {
    if (reader->status)
        return min;
    char *end;
    errno = 0;
    int64_t number = strtoll(reader->next, &end, 10);
    if (end == reader->next || *reader->next == '\n' || errno || number < min || number > max) {
        reader->status = dtf_invalid("expected a number from %" PRId64 " to %" PRId64 " in a row", min, max);
        return min;
    }
    reader->next = end;
    return number;
}

json_t *dtf_table_get_value(dtf_table_reader *reader, size_t *place) {
    *place = (size_t)dtf_table_get(reader, 0, (int64_t)json_array_size(reader->values));
    return *place ? json_array_get(reader->values, *place - 1) : NULL;
}

const char *dtf_table_get_text(dtf_table_reader *reader) {
    size_t place;
    const json_t *value = dtf_table_get_value(reader, &place);
    if (value && !json_is_string(value))
        reader->status = dtf_invalid("expected a text as value %zu, found %s", place, dtf_json_describe(value).chars);
    return json_string_value(value);
}
