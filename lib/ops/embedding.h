// EmbeddingLookup, and the ops that let a table stay on its ps tasks while only a batch's distinct rows travel:
//
//     ShardIds(ids) -> positions, ids_1..ids_P      each part's distinct ids, in the order in which they first occur
//     StitchRows(positions, rows_1..rows_P)         the lookup's result; a position indexes all the lists, end to end
//     UnstitchRows(positions, dy, ids_1..ids_P)     its gradient for each list, with repeats summed in example order
//     MergeRows(ids_1, rows_1, ...) -> ids, rows    several such gradients of one part, summed in input order
#pragma once

#include <jansson.h>
#include <stdint.h>

typedef struct {
    json_t *row_counts;
    int part_count;
    int64_t *starts; // each part's first row in the whole table, and then the table's row count
} dtf_shard_ids_params;

typedef struct {
    int64_t rows;
} dtf_merge_rows_params;
