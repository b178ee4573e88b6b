// EmbeddingLookup, and the ops that let a table stay on its ps tasks while only a batch's distinct rows travel:
//
//     ShardIds(ids) -> positions, ids_1..ids_P      each part's distinct ids, in the order in which they first occur
//     ShardKeys(ids, [mask])                        the same on a CPU, for a Table or bags; padding's position is -1
//     StitchRows(positions, rows_1..rows_P)         the lookup's result; a position indexes all the lists, end to end
//     UnstitchRows(positions, dy, ids_1..ids_P)     its gradient for each list, with repeats summed in example order
//     MergeRows(ids_1, rows_1, ...) -> ids, rows    several such gradients of one part, summed in input order
#pragma once

#include "ir/op.h"

// Stands for a Table's number of rows, since its ids are any int64.
#define DTF_ROWS_BY_KEY DTF_MAX_TENSOR_BYTES

typedef struct {
    json_t *row_counts;
    int64_t key_parts; // of a Table, in place of those
    int part_count;
    int64_t *starts; // each part's first row in the whole table, and then the table's row count
} dtf_shard_ids_params;

typedef struct {
    int64_t rows;
} dtf_merge_rows_params;

// The `bound` of a lookup.
bool dtf_bound_ids(const dtf_inference *call, int input, int64_t *most);
