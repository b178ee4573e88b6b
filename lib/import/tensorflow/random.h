// Draws for the translators of random ops. One that needs several for each element numbers them.
#pragma once

#include "import/tensorflow/node.h"

// From 0 to under 1.
dtf_output dtf_tf_draw(dtf_tf_node *node, const dtf_sizes *shape, uint64_t number);

// Integers of 48 bits, from the draws 0 and 1. One draw has 24, which would favour some numbers of a wide range.
dtf_output dtf_tf_draw_bits(dtf_tf_node *node, const dtf_sizes *shape);
