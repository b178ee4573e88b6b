// Ids, and the rows of a table that they pick.
#pragma once

#include <string.h>

#include "cpu/copy.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"

// What a row at a random place costs, in cheap elements; and how many rows ahead of its use one is prefetched.
enum { DTF_ROW_COST = 64, DTF_ROWS_AHEAD = 12 };

// Fails with the first id that a table of `rows` rows lacks.
DTF_MUST_USE dtf_status dtf_check_ids(const dtf_tensor *ids, int64_t rows);

// The same for those whose `mask` is not 0, or all if that is NULL.
DTF_MUST_USE dtf_status dtf_check_unmasked_ids(const dtf_tensor *ids, const float *mask, int64_t rows);

// Rows that lie in one block, or else anywhere.
typedef struct {
    char *block;
    char **scattered;
    int64_t count, row_bytes;
} dtf_row_table;

DTF_INLINE char *dtf_row_at(const dtf_row_table *table, int64_t id) {
    return table->scattered ? table->scattered[id] : table->block + id * table->row_bytes;
}

dtf_row_table dtf_rows_of(const dtf_tensor *tensor);

// Several tensors' rows, end to end. It may take the call's scratch.
DTF_MUST_USE dtf_status dtf_join_rows(dtf_call *call, const dtf_tensor *parts, int part_count, dtf_row_table *joined);

// Rows are short, so a call to memcpy would cost more than the copy.
DTF_INLINE void dtf_copy_row(char *to, const char *from, int64_t bytes) {
    int64_t at = 0;
    for (; at + 32 <= bytes; at += 32)
        memcpy(to + at, from + at, 32);
    for (; at + 4 <= bytes; at += 4)
        memcpy(to + at, from + at, 4);
    for (; at < bytes; at++)
        to[at] = from[at];
}

// For a row that is not empty. The hardware finds the rest of a long one by itself.
DTF_INLINE void dtf_prefetch_row(const void *row, int64_t bytes) {
    enum { LINE = 64, MOST = 8 * LINE };
    bytes = bytes < MOST ? bytes : MOST;
    for (int64_t at = 0; at < bytes; at += LINE)
        __builtin_prefetch((const char *)row + at);
    __builtin_prefetch((const char *)row + bytes - 1);
}
