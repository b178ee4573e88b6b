// One column of one row group, in batches of rows. It holds one page and the dictionary.
#pragma once

#include "formats/parquet/encodings.h"

enum { DTF_PARQUET_BATCH_ITEMS = 2048 };

// An item is a value or a null: a row of a flat column, or a place in the innermost list. A null list has none.
typedef struct {
    size_t rows; // that start in this batch
    size_t items;
    const uint32_t *row_starts; // for lists, each row's first item; those before the first go on with an earlier row
    const uint8_t *present;     // for each item, 0 if it is null and else 1; NULL if none is null
    dtf_parquet_values values;
} dtf_parquet_batch;

// Lists within a list must all have one length at each depth.
typedef struct {
    int64_t length; // or 0 until one has ended
    int64_t so_far; // of the one that is open
} dtf_parquet_inner_list;

// Its memory serves for one chunk after another. It starts zeroed, and must stay in place.
typedef struct {
    const dtf_parquet_group *group;
    int64_t rows; // that have started
    dtf_parquet_values dictionary;
    dtf_parquet_inner_list inner[DTF_PARQUET_MOST_LIST_DEPTH]; // by depth, from 1

    dtf_parquet_pages pages;
    dtf_parquet_decoder decoder, dictionary_decoder;
    dtf_parquet_buffer dictionary_page;
    bool had_page;
    int64_t chunk_entries, page_entries; // that are yet to be decoded
    dtf_parquet_runs repetition_runs, definition_runs;
    dtf_parquet_buffer levels; // the next four arrays
    uint8_t *present, *repetition, *definition;
    uint32_t *row_starts;
    size_t next_level, level_count;
} dtf_parquet_reader;

// Refuses a column that cannot be read. The caller adds the file and the column to any error.
DTF_MUST_USE dtf_status dtf_parquet_start_reading(dtf_parquet_reader *reader, const dtf_parquet_file *file,
                                                  const dtf_parquet_group *group, const dtf_parquet_column *column);
void dtf_parquet_reader_free(dtf_parquet_reader *reader);

// Reads on, but not into the row `end_row` of the group. A batch without rows or items means that all before it is
// read. It lasts until the next call.
DTF_MUST_USE dtf_status dtf_parquet_read(dtf_parquet_reader *reader, int64_t end_row, dtf_parquet_batch *batch);
