// Many graphs are built for one size of batch. Their inputs are read as taking any, so that most of the model serves
// for any. But Python may have written that size into constants, as in reduce_sum(x) / 128. So a value in which the
// examples no longer lie side by side is computed only for batches of that size.
#pragma once

#include "import/tensorflow/node.h"

// The size that the file states for the batch of an input; or 0. `stated` may be NULL.
int64_t dtf_tf_stated_batch(dtf_output input, const Tf__Shape *stated);

// Mends the outputs of a node that has been translated, unless the size is 0.
void dtf_tf_fit_to_batch(dtf_tf_node *node, int64_t size);

// x with the batch on its first axis, if that has the fixed size where `examples` has the batch: a first state.
dtf_output dtf_tf_rows_like(dtf_tf_node *node, dtf_output x, dtf_output examples, int64_t size);
