// Parquet's two ways to pack integers, read a few at a time, so that a long run takes no memory.
//
// DTF_PARQUET_PADDING bytes after `end` may be read. A function gives false if the bytes are damaged or too few.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The hybrid of repeats and packed bits that the format calls RLE. It starts as {at, end, width}.
typedef struct {
    const uint8_t *at, *end;
    unsigned width;        // at most 32
    uint64_t left;         // of this run
    const uint8_t *packed; // NULL if it is a repeat
    uint64_t index;        // of the next among the packed
    uint32_t value;
} dtf_parquet_runs;

bool dtf_parquet_read_runs(dtf_parquet_runs *runs, size_t count, uint32_t *out);

// For a width of up to 7, as levels and booleans have. It may write 7 bytes beyond the last.
bool dtf_parquet_read_byte_runs(dtf_parquet_runs *runs, size_t count, uint8_t *out);

// Passes over the next numbers if they are all repeats of `value` in one run.
bool dtf_parquet_pass_repeats(dtf_parquet_runs *runs, size_t count, uint32_t value);

// DELTA_BINARY_PACKED. Sums wrap, so the low half of each number is right for 32 bits too.
typedef struct {
    const uint8_t *at, *end;
    uint64_t miniblocks, miniblock_size; // in a block; in numbers
    uint64_t unopened;                   // numbers in the miniblocks to come
    uint64_t last, least_delta;
    bool first_is_due;
    const uint8_t *widths, *widths_end; // of the block's miniblocks to come
    const uint8_t *packed;
    unsigned width;
    uint64_t index, left; // in this miniblock
} dtf_parquet_deltas;

bool dtf_parquet_start_deltas(dtf_parquet_deltas *deltas, const uint8_t *at, const uint8_t *end);
bool dtf_parquet_read_deltas(dtf_parquet_deltas *deltas, size_t count, uint64_t *out);

// Where what follows the numbers starts, or NULL.
const uint8_t *dtf_parquet_deltas_end(dtf_parquet_deltas deltas);
