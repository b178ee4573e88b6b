// Writing a Parquet file a row at a time. It holds one row group in memory.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

typedef enum {
    DTF_PARQUET_AS_BOOL,
    DTF_PARQUET_AS_INT8,
    DTF_PARQUET_AS_INT16,
    DTF_PARQUET_AS_INT32,
    DTF_PARQUET_AS_INT64,
    DTF_PARQUET_AS_UINT8,
    DTF_PARQUET_AS_UINT16,
    DTF_PARQUET_AS_UINT32,
    DTF_PARQUET_AS_UINT64,
    DTF_PARQUET_AS_DATE,            // days since 1970
    DTF_PARQUET_AS_TIMESTAMP,       // microseconds since 1970 in UTC
    DTF_PARQUET_AS_LOCAL_TIMESTAMP, // the same, with no zone
    DTF_PARQUET_AS_FLOAT,
    DTF_PARQUET_AS_DOUBLE,
    DTF_PARQUET_AS_TEXT, // UTF-8
    DTF_PARQUET_AS_BYTES,
} dtf_parquet_field_type;

// Any value may be null, in a list too.
typedef struct {
    const char *name;
    dtf_parquet_field_type type;
    bool list;
} dtf_parquet_field;

typedef struct dtf_parquet_writer dtf_parquet_writer;

// There is at least one field. They are copied. The file appears as a dtf_new_file does.
DTF_MUST_USE dtf_status dtf_parquet_create(const char *path, const dtf_parquet_field *fields, size_t count,
                                           dtf_parquet_writer **out);

// A row is one value of each field, or any number of them for a list. Integers are for the types up to the timestamps,
// and a uint64 is given by its bits.
void dtf_parquet_put_integer(dtf_parquet_writer *writer, size_t field, int64_t value);
void dtf_parquet_put_real(dtf_parquet_writer *writer, size_t field, double value);
void dtf_parquet_put_text(dtf_parquet_writer *writer, size_t field, const char *text, size_t length);
void dtf_parquet_put_null(dtf_parquet_writer *writer, size_t field);
DTF_MUST_USE dtf_status dtf_parquet_end_row(dtf_parquet_writer *writer);

// Both free the writer. Finishing fails unless there were as many rows as promised. NULL may be abandoned.
DTF_MUST_USE dtf_status dtf_parquet_finish(dtf_parquet_writer *writer, int64_t promised_rows);
void dtf_parquet_abandon(dtf_parquet_writer *writer);
