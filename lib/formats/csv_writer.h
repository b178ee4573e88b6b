// Writing tensors' rows as CSV that a spreadsheet opens safely: no text can become a formula.
#pragma once

#include "ir/tensor.h"

typedef struct dtf_csv_writer dtf_csv_writer;

// A tensor whose rows are written beside those of the others. Its header is `name`, or NAME_0, NAME_1 and so on.
typedef struct {
    const char *name;
    dtf_spec spec; // the whole tensor's, with its number of rows
    // A source's list of them, or NULL. An int32 or int64 that is an index into it is written as its class. Float32
    // rows that have one number for each class get the classes as their header, or NAME_CLASS if another tensor's would
    // too.
    json_t *classes;
} dtf_csv_tensor;

// There is at least one tensor, and all have as many rows. They are borrowed. The file appears as a dtf_new_file does.
DTF_MUST_USE dtf_status dtf_csv_create(const char *path, const dtf_csv_tensor *tensors, size_t count,
                                       dtf_csv_writer **out);

// `rows` has a block for each tensor.
DTF_MUST_USE dtf_status dtf_csv_append(dtf_csv_writer *writer, const void *const *rows, int64_t row_count);

// Both free the writer. Finishing fails if rows are missing. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_csv_finish(dtf_csv_writer *writer);
void dtf_csv_abandon(dtf_csv_writer *writer);
