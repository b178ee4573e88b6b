// A long list of records as JSON that is cheap to make and to read: {"rows": TEXT, "values": [...]}. The text has a
// line of whole numbers for each record. A string or an object is written once among the values, and stands in the rows
// as its place there, from 1; 0 is none.
#pragma once

#include <jansson.h>

#include "base/int_map.h"
#include "base/status.h"
#include "base/text.h"

// Empty when zeroed.
typedef struct {
    dtf_text rows;
    json_t *values;
    dtf_int_map places;
} dtf_table_writer;

void dtf_table_put(dtf_table_writer *writer, int64_t number);
void dtf_table_end_row(dtf_table_writer *writer);

// Both may be NULL. They are known again by their address, and so must last as long as the writer.
void dtf_table_put_text(dtf_table_writer *writer, const char *text);
void dtf_table_put_value(dtf_table_writer *writer, json_t *value);

// Frees the writer.
json_t *dtf_table_finish(dtf_table_writer *writer);

// The first error sticks, and all that is read after it is the least that was allowed, or NULL.
typedef struct {
    const char *next;
    const json_t *values;
    dtf_status status;
} dtf_table_reader;

dtf_table_reader dtf_table_open(const json_t *table);
bool dtf_table_has_row(dtf_table_reader *reader);
int64_t dtf_table_get(dtf_table_reader *reader, int64_t min, int64_t max);

// Borrowed from the table. The first gives its place too.
json_t *dtf_table_get_value(dtf_table_reader *reader, size_t *place);
const char *dtf_table_get_text(dtf_table_reader *reader);
