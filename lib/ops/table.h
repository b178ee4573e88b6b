// Table, and the ops that read and change one part of it. Their `table` is a ReadVariable of that part, whose data is
// the dtf_keyed itself. Their keys are distinct.
//
//     FindRows(table, keys) -> rows
//     AddSightings(positions, rows...) -> rows...     one more column: how many of the positions name each row
//     ReserveKeys(table, keys)                        the memory that ApplyKeys will need, before the step commits
//     PrepareKeys(table, keys, rows) -> rows, squares as PrepareRows; the sum of squares is a double, in an int64
//     JoinSquares(squares...) -> sum of squares       of all the parts, rounded once, so their number has no say
//     ApplyKeys(table, [scale], keys, rows)           one step of the table
//
// A lookup never writes. In training, a key without a row reads as its initial row if one more sighting would admit it,
// and only a key that was read as a row takes its gradient. With a `min_count` above 1, gradients have the column of
// sightings, which is summed with them on their way.
#pragma once

#include "ops/initializer.h"

// Sightings travel as float32.
enum { DTF_HIGHEST_MIN_COUNT = 1 << 20 };

// How a key comes by a row.
typedef struct {
    int64_t dim;
    int64_t min_count; // 0 where no key is admitted
    json_t *init;
    int64_t init_key;
    dtf_initializer initializer; // `init`, parsed
} dtf_admission;

typedef struct {
    dtf_admission admission;
    bool average; // FindRows reads the moving average
} dtf_find_rows_params;

typedef struct {
    double share; // that each position counts for
} dtf_add_sightings_params;

// Row `key` of a Variable with the same name, seed and `init`, if one could have so many.
void dtf_initial_row(const dtf_admission *admission, int64_t key, float *row);

static inline bool dtf_counts_sightings(const dtf_admission *admission) {
    return admission->min_count > 1;
}
