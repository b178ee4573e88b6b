// The elements of a tensor within a graph.
#pragma once

#include "formats/blocks.h"
#include "formats/tensorflow/graph_file.h"

// In the dtype of its spec (types.h). A real beyond float32 becomes an infinity, as in a cast; an integer beyond int64
// is refused. Errors leave it to the caller to name the file and the node.
DTF_MUST_USE dtf_status dtf_tf_constant_stream(const dtf_tf_file *file, const Tf__Tensor *tensor, dtf_block_fn *take,
                                               void *context);

// Whether the file gives one value for all its elements.
bool dtf_tf_constant_is_uniform(const Tf__Tensor *tensor);
