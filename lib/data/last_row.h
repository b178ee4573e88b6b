// A last row of totals in a small table with types, as a frame has once its sums are appended. Internal to this module.
#pragma once

#include "data/json_keys.h"
#include "data/parquet_shard.h"

// Such a row is an error, unless the option "odd_rows" says what to do with it. Other faults are left to the decoder.

// `*skips` tells whether to leave it out.
DTF_MUST_USE dtf_status dtf_check_last_parquet_row(const dtf_decoding *decoding, const dtf_parquet_shard *shard,
                                                   bool *skips);

// For a file that has just been opened. `*skipped` is the offset of the line to leave out, or -1.
DTF_MUST_USE dtf_status dtf_check_last_json_line(const dtf_records *records, const dtf_json_keys *keys,
                                                 int64_t *skipped);
