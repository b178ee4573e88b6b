// What other families need of the ops that index.
#pragma once

#include "import/tensorflow/node.h"

// tf.gather. The axis and `batch_dims` may be negative. Along axis 0 of a variable it is a sparse lookup.
dtf_output dtf_tf_gather(dtf_tf_node *node, dtf_output x, dtf_output indices, int64_t axis, int64_t batch_dims);

// One element of an input, as a scalar. It is known if it was when it was packed, even if the others are not.
dtf_output dtf_tf_element(dtf_tf_node *node, int input, int index);

// Translates a SparseToDense whose inputs are plain tensors.
void dtf_tf_scatter_sparse(dtf_tf_node *node);
