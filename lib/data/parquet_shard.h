// One Parquet file as a table: its own columns, and those that the folders above it name. Internal to this module.
#pragma once

#include "data/choice.h"
#include "data/value.h"
#include "formats/parquet/footer.h"

typedef struct {
    const dtf_data_file *entry;
    dtf_parquet_file file;         // closed if it has no bytes
    DTF_VEC(dtf_value) partitions; // the cells after the file's own
    dtf_choice choice;             // empty if it has no rows
    dtf_arena arena;
} dtf_parquet_shard;

// Reads the footer, and chooses the decoding's cells as dtf_choose_cells does. The shard is closed afterwards whether
// or not this fails.
DTF_MUST_USE dtf_status dtf_parquet_shard_open(const dtf_decoding *decoding, const dtf_data_file *entry,
                                               const dtf_choice *first, dtf_parquet_shard *shard);
void dtf_parquet_shard_close(dtf_parquet_shard *shard);

// NULL for a cell that a folder gives.
static inline const dtf_parquet_column *dtf_parquet_shard_column(const dtf_parquet_shard *shard, size_t cell) {
    return cell < shard->file.columns.count ? &shard->file.columns.items[cell] : NULL;
}

// Ends the file in each column, with what was understood of it.
void dtf_parquet_shard_end(const dtf_parquet_shard *shard, dtf_decoding *decoding);
