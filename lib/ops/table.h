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

#include "ops/admission.h"

typedef struct {
    dtf_admission admission;
    bool average; // FindRows reads the moving average
} dtf_find_rows_params;

typedef struct {
    double share; // that each position counts for
} dtf_add_sightings_params;
