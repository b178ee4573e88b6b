// Ids, and the rows of a table that they pick.
#pragma once

#include "cpu/copy.h"
#include "cpu/simd.h"

// What a row at a random place costs, in cheap elements; and how many rows ahead of its use one is prefetched.
enum { DTF_ROW_COST = 64, DTF_ROWS_AHEAD = 12 };

// Fails with the first id that a table of `rows` rows lacks.
DTF_MUST_USE dtf_status dtf_check_ids(const dtf_tensor *ids, int64_t rows);

// For a row that is not empty. The hardware finds the rest of a long one by itself.
DTF_INLINE void dtf_prefetch_row(const void *row, int64_t bytes) {
    enum { LINE = 64, MOST = 8 * LINE };
    bytes = bytes < MOST ? bytes : MOST;
    for (int64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch((const char *)row + at);
    __builtin_prefetch((const char *)row + bytes - 1);
}
