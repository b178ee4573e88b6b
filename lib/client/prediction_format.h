// The tables that predictions are written as. Internal to this module.
#pragma once

#include "data/value.h"
#include "formats/parquet/writer.h"
#include "ir/tensor.h"

// A predicted node, or a carried column.
typedef struct {
    const char *name;
    dtf_shape shape; // in one row
    int64_t width;   // its values in one row
    json_t *classes; // that its values or its places stand for, or NULL
    dtf_parquet_field_type type;
} dtf_prediction_field;

// A file appears as a dtf_new_file does.
typedef struct {
    const char *suffix;
    bool needs_types; // otherwise a carried field's `type` is not set, and its texts must be UTF-8

    // The fields are borrowed.
    dtf_status (*create)(const char *path, const dtf_prediction_field *fields, size_t count, void **writer);
    // The values of each field in turn.
    dtf_status (*write_row)(void *writer, const dtf_value *values);
    // Both free the writer. Finishing fails if rows are missing.
    dtf_status (*finish)(void *writer, int64_t promised_rows);
    void (*abandon)(void *writer);
} dtf_prediction_format;

extern const dtf_prediction_format dtf_csv_predictions, dtf_jsonl_predictions, dtf_parquet_predictions;
