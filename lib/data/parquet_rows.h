// From the runs of a column's cells to its examples in the cache. Internal to this module.
#pragma once

#include "data/parquet_cell.h"

// The same rows of each cell that a column has chosen.
typedef struct {
    const dtf_parquet_shard *shard;
    size_t column;                   // its place in the decoding
    const dtf_cell_run *const *runs; // by position
    int64_t first_row, count;        // in the file
} dtf_parquet_rows;

// What storing a column keeps from call to call. It starts zeroed.
typedef struct {
    dtf_coded block;
    DTF_VEC(size_t) shares; // where cells share a fixed shape, the bytes of each in the first example
} dtf_parquet_store;

void dtf_parquet_store_free(dtf_parquet_store *store);

// An error about an example names the file and the row.
DTF_MUST_USE dtf_status dtf_parquet_rows_store(const dtf_parquet_rows *rows, dtf_parquet_store *store,
                                               dtf_column *column);
