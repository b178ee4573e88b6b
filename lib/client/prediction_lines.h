// What the prediction formats of one line a row share.
#pragma once

#include "base/file.h"
#include "base/text.h"
#include "client/prediction_format.h"

typedef struct {
    dtf_new_file *output;
    const dtf_prediction_field *fields;
    size_t count;
    int64_t rows;
    dtf_text line;
} dtf_line_writer;

// As in dtf_prediction_format, for a file that is a dtf_line_writer.
DTF_MUST_USE dtf_status dtf_line_writer_create(const char *path, const dtf_prediction_field *fields, size_t count,
                                               void **out);
DTF_MUST_USE dtf_status dtf_line_writer_finish(void *file, int64_t promised_rows);
void dtf_line_writer_abandon(void *file);
