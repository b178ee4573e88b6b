// When a node of a TensorFlow graph runs, by the conditions around it.
#pragma once

#include "import/modes.h"
#include "import/tensorflow/node.h"

typedef struct {
    bool runs[DTF_MODES];
    dtf_output when; // "none", or a bool that must hold too
} dtf_tf_occasion;

// It refuses `node` if the data decides, or if the place is within a loop.
dtf_tf_occasion dtf_tf_find_occasion(dtf_tf_node *node, dtf_tf_place place);

// The scope in which a node runs one of its functions (import/tensorflow/course.h); NULL if it has no such.
dtf_tf_scope *dtf_tf_called_scope(dtf_tf_place node, int index);
