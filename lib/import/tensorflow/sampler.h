// The classes that tf.nn.nce_loss and tf.nn.sampled_softmax_loss draw.
#pragma once

#include "import/tensorflow/node.h"

// Translates the SparseToDense that rules out a drawn class where it is an example's own. False for any other.
bool dtf_tf_give_accidental_hits(dtf_tf_node *node);
