// Reads of variables, for the translators of other families.
#pragma once

#include "import/tensorflow/node.h"
#include "import/tensorflow/weights.h"

// The box of its variable's value that a part is.
dtf_output dtf_tf_read_part(dtf_tf_node *node, const dtf_tf_part *part);

// The variable whose parts, end to end along the axis, are the node's first `count` inputs; or "none".
dtf_output dtf_tf_joined_parts(dtf_tf_node *node, int count, int axis);
