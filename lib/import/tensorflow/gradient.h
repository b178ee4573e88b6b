// Nodes whose gradient the script has replaced, by tf.custom_gradient or gradient_override_map.
#pragma once

#include "import/tensorflow/node.h"

// dtf_tf_translate_node, after which such a node's outputs have that gradient. Where dtf cannot tell what it is, they
// keep their values, and a gradient that reaches them is an error.
bool dtf_tf_translate_with_gradient(dtf_tf_place place, const dtf_tf_op *op);
