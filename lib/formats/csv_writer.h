// Writing a tensor's rows as CSV that a spreadsheet opens safely: no text can become a formula.
#pragma once

#include "ir/tensor.h"

typedef struct dtf_csv_writer dtf_csv_writer;

// `spec` is the whole tensor's, with its number of rows; the file appears as a dtf_new_file does. The header is `name`,
// or NAME_0, NAME_1 and so on. `classes` is a source's list of them, or NULL: an int32 or int64 that is an index into
// it is written as its class, and float32 rows that have one number for each class get the classes as their header.
DTF_MUST_USE dtf_status dtf_csv_create(const char *path, const char *name, const dtf_spec *spec, json_t *classes,
                                       dtf_csv_writer **out);

DTF_MUST_USE dtf_status dtf_csv_append(dtf_csv_writer *writer, const void *rows, int64_t row_count);

// Both free the writer. Finishing fails if rows are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_csv_finish(dtf_csv_writer *writer);
void dtf_csv_abandon(dtf_csv_writer *writer);
