// Coding one chosen cell of a Parquet file, for some rows at a time. Internal to this module.
#pragma once

#include "data/coder.h"
#include "data/parquet_shard.h"
#include "formats/parquet/reader.h"

// One cell of consecutive rows. It starts zeroed.
typedef struct {
    dtf_coded coded;
    DTF_VEC(size_t) starts; // in bytes, of each row and of the end; none if each row is one number
} dtf_cell_run;

void dtf_cell_run_free(dtf_cell_run *run);

// Its memory serves for one row group after another. It starts zeroed, and must stay in place.
typedef struct {
    const dtf_coder *coder;
    int64_t position;
    const dtf_parquet_shard *shard;
    const dtf_parquet_group *group;
    size_t cell;
    int64_t next_row; // in the group

    dtf_parquet_reader reader;
    enum { DTF_DICTIONARY_UNSEEN, DTF_DICTIONARY_CODED, DTF_DICTIONARY_REFUSED } dictionary_state;
    dtf_coded dictionary;
    DTF_VEC(bool) missing_entries; // of the dictionary; none if no entry is missing
    dtf_coded dense;               // a batch without its nulls
    size_t granted;                // the bytes that a run may reach before the headroom is checked again
} dtf_parquet_cell;

// `cell` is the shard's, and `position` its place among those that the coder's column has chosen.
void dtf_parquet_cell_start(dtf_parquet_cell *state, const dtf_parquet_shard *shard, const dtf_parquet_group *group,
                            size_t cell, const dtf_coder *coder, int64_t position);
void dtf_parquet_cell_free(dtf_parquet_cell *state);

// Fills the run with the rows up to `end_row` of the group. An error names the file, the column and any row.
DTF_MUST_USE dtf_status dtf_parquet_cell_code(dtf_parquet_cell *state, int64_t end_row, dtf_cell_run *run);
