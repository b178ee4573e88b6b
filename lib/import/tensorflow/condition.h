// In which modes a node of a TensorFlow graph runs, by the conditions around it.
#pragma once

#include "import/modes.h"
#include "import/tensorflow/node.h"

// Sets `runs`, by mode. It refuses `node` if more than the mode decides, or if the place is within a loop.
void dtf_tf_find_modes(dtf_tf_node *node, dtf_tf_place place, bool runs[DTF_MODES]);

// The scope in which a node runs one of its functions (import/tensorflow/course.h); NULL if it has no such.
dtf_tf_scope *dtf_tf_called_scope(dtf_tf_place node, int index);
