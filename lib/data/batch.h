// Which examples a step reads, and their values as one tensor.
#pragma once

#include "data/dataset.h"

// Consecutive positions of the endless stream.
typedef struct {
    dtf_order order;
    int64_t first_position, count;
    const int64_t *examples; // at those positions
    int64_t length;          // to which lists on a named axis are padded; none of them may be longer
} dtf_batch;

// These three are thread-safe. The first writes the request's dtype.
void dtf_batch_gather(const dtf_dataset *dataset, int column, const dtf_batch *batch, void *out);

// 1 where the column has data, and 0 where it is padded.
void dtf_batch_mask(const dtf_dataset *dataset, int column, const dtf_batch *batch, float *out);

// The items in the column's longest list among these examples.
int64_t dtf_batch_longest(const dtf_dataset *dataset, int column, const dtf_batch *batch);

// The axis of an example that has a name and is filled by lists; or -1.
int dtf_dataset_list_axis(const dtf_dataset *dataset, int column);

// The items in the shortest list on that axis, but at least 1; or 0 if there is no such axis.
int64_t dtf_dataset_shortest_list(const dtf_dataset *dataset, int column);
