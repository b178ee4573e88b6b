// Batches of examples of like length. The stream is cut into windows of some batches; each is sorted by length and cut
// into batches again, which are then shuffled. No window leaves its epoch, so an epoch still has each example once.
#pragma once

#include "base/memory.h"
#include "data/dataset.h"

enum { DTF_MOST_GROUPED = 1 << 18 }; // examples in a window, unless one batch has more

// It starts zeroed, and keeps the last window. It serves one data set and one order.
typedef struct {
    int64_t first_position, batch_size;
    DTF_VEC(int64_t) examples;
} dtf_grouping;

// As dtf_order_examples. Batches start at `phase`, and at every `batch_size` positions from there.
void dtf_group_by_length(dtf_grouping *window, const dtf_dataset *dataset, dtf_order order, int64_t batch_size,
                         int64_t phase, int64_t first_position, int64_t count, int64_t *examples);
