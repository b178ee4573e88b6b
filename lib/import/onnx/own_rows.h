// Models pick from each example by numbering the examples: x[arange(batch), i]. As written, that needs the whole batch
// on every worker, and so does all that follows from it, such as an attention mask. Here it stays within each example.
#pragma once

#include "import/onnx/node.h"

// True if the node is such a Gather, GatherND or ScatterND, and has been translated.
bool dtf_onnx_index_own_rows(dtf_onnx_node *node);
