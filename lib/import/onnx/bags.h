// PyTorch's exporters write nn.EmbeddingBag as a Loop with a turn for each bag. Here it becomes one EmbeddingBag.
#pragma once

#include "import/onnx/node.h"

// True if the Loop is such a one, and has been translated or refused.
bool dtf_onnx_pool_bags(dtf_onnx_node *node, const Onnx__GraphProto *body);
