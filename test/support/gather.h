// A batch from a data set, as a step gathers it.
#pragma once

#include "data/batch.h"
#include "data/column.h"

// The examples at `count` positions of the endless stream, as the request's dtype. Lists are padded to the longest.
static inline void gather_examples(const dtf_dataset *dataset, int column, dtf_order order, int64_t first_position,
                                   int64_t count, void *out) {
    DTF_AUTO_FREE int64_t *examples = DTF_NEW_ARRAY(int64_t, count);
    dtf_order_examples(order, dataset->size, first_position, count, examples);
    const dtf_column *from = &dataset->columns[column];
    dtf_batch batch = {order, first_position, count, examples, from->spec.shape.dims[from->lists.axis]};
    dtf_batch_gather(dataset, column, &batch, out);
}
