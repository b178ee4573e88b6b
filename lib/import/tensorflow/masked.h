// tf.boolean_mask gives a tensor whose length the data's values decide, and dtf has none such. But a loss only works on
// each of its rows, and then reduces them. So it is read as all the rows and the mask, and any other use is refused.
#pragma once

#include "import/tensorflow/node.h"

// The translator of tf.where with one argument.
void dtf_tf_where(dtf_tf_node *node);

// False if no input follows from such a node. Otherwise this one has been translated or refused.
bool dtf_tf_translate_masked(dtf_tf_node *node);
