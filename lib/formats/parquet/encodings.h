// The values of one page, in any encoding, a few at a time.
#pragma once

#include "formats/parquet/packing.h"
#include "formats/parquet/pages.h"

typedef struct {
    const char *bytes;
    size_t length;
} dtf_parquet_bytes;

// Values that are not null. One of the three is set.
typedef struct {
    size_t count;
    const uint8_t *fixed;             // of the column's width, end to end and not aligned; a boolean is 0 or 1
    const dtf_parquet_bytes *varying; // for a column without a width
    const uint32_t *indexes;          // into the dictionary, and within it
} dtf_parquet_values;

// Its memory serves for one page after another. It starts zeroed.
typedef struct {
    const dtf_parquet_pages *pages;
    dtf_parquet_encoding encoding;
    dtf_parquet_span rest;
    size_t dictionary_count;
    size_t most_at_once; // so that what one call gives stays within bounds
    size_t done;
    dtf_parquet_runs runs;
    dtf_parquet_deltas numbers, prefixes;
    dtf_parquet_buffer out, wide, joined;
    size_t last_start, last_length; // of the value before, in `joined`
} dtf_parquet_decoder;

// The page is the last that was read from `pages`. An error if the column cannot have its encoding.
DTF_MUST_USE dtf_status dtf_parquet_start_values(dtf_parquet_decoder *decoder, const dtf_parquet_pages *pages,
                                                 const dtf_parquet_page *page, size_t dictionary_count);
void dtf_parquet_decoder_free(dtf_parquet_decoder *decoder);

// The values last until the next call, and no longer than the page.
DTF_MUST_USE dtf_status dtf_parquet_read_values(dtf_parquet_decoder *decoder, size_t count, dtf_parquet_values *values);
