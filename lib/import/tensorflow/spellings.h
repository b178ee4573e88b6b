// Layers that TensorFlow has no op for, and spells out. Each function takes what has been built for a node, and gives
// the layer in its place if the node ends one.
#pragma once

#include "import/tensorflow/node.h"

// For a Mul, a Div or a Select. Outside training the layer gives its input.
dtf_output dtf_tf_match_dropout(dtf_tf_node *node, dtf_output result);

// For a Mul: x / 2 × erfc(-x / √2).
dtf_output dtf_tf_match_gelu(dtf_tf_node *node, dtf_output result);
