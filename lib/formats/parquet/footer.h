// An open Parquet file, and what its footer says of it. Errors are DTF_INVALID and name the file.
#pragma once

#include "formats/parquet/schema.h"

// The pages of one leaf in one row group. Its numbers are checked only when it is read.
typedef struct {
    int64_t offset, bytes, unpacked_bytes;
    int64_t entries; // values, nulls and empty lists
    int32_t codec;
    bool encrypted, elsewhere;
} dtf_parquet_chunk;

typedef struct {
    int64_t first_row, rows;
    dtf_parquet_chunk *chunks; // by a column's `leaf`
} dtf_parquet_group;

// Closed when zeroed. It never changes while it is open, so threads may share it.
typedef struct {
    const char *path; // borrowed
    int fd;
    int64_t footer_offset;
    dtf_parquet_schema columns;
    DTF_VEC(dtf_parquet_group) groups; // those that have rows
    int64_t rows;
    char created_by[128];
} dtf_parquet_file;

// The file is closed afterwards whether or not this fails.
DTF_MUST_USE dtf_status dtf_parquet_open(const char *path, dtf_parquet_file *file);
void dtf_parquet_close(dtf_parquet_file *file);
