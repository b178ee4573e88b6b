// Some examples of one column, on their way from a decoder to the cache. Internal to this module.
//
// A decoder adds the numbers of each chosen cell (a table's column, or a record's feature), ends the cell, and after
// the last one ends the example. Where the column has no lists and each cell is one number, it need do neither.
#pragma once

#include "data/column.h"

typedef struct {
    DTF_VEC(char) bytes;       // numbers of the column's stored type
    DTF_VEC(uint32_t) lengths; // of each list, in numbers
    int64_t missing;           // how many numbers stand for a missing value
    size_t cell_start, example_start;
    dtf_sightings sightings;
} dtf_coded;

void dtf_coded_free(dtf_coded *coded);

// Keeps the memory.
void dtf_coded_clear(dtf_coded *coded);

// Room for more numbers, which the caller fills.
static inline char *dtf_coded_extend(dtf_coded *coded, size_t bytes) {
    if (coded->bytes.capacity - coded->bytes.count < bytes)
        coded->bytes.items = dtf_realloc(coded->bytes.items, coded->bytes.capacity = 2 * coded->bytes.count + bytes, 1);
    coded->bytes.count += bytes;
    return coded->bytes.items + coded->bytes.count - bytes;
}

// Cuts a list at `max_length`, and checks that it fits the placeholder.
DTF_MUST_USE dtf_status dtf_coded_end_cell(const dtf_column *column, dtf_coded *coded);
DTF_MUST_USE dtf_status dtf_coded_end_example(const dtf_column *column, dtf_coded *coded);

// Appends whole examples to the column's entry.
DTF_MUST_USE dtf_status dtf_coded_store(const dtf_coded *coded, dtf_column *column);
