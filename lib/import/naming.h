// Inference knows a size such as length - 1 only as some function of length, and so cannot tell that two tensors have
// the same. While a model is read, each such size gets a name of its own, which inference then carries like any other.
#pragma once

#include "ir/builder.h"

// For dtf_builder.on_added. Once the names run out, sizes stay unknown functions, and less is folded.
void dtf_name_derived_sizes(dtf_builder *builder, dtf_node *node);
