// Which of an ONNX file's tensors are variables, and what the file says of each.
#pragma once

#include "import/model.h"

// Other tensors than float initializers become variables too if they have more elements than this, so that no long
// list of numbers travels as JSON.
enum { DTF_ONNX_LARGEST_CONSTANT = 4096 };

// Fills in the weights and their kinds, from the whole file, so that they do not depend on what a run needs of it.
// A weight's own name is that of an initializer, or of the node's output that it replaces.
DTF_MUST_USE dtf_status dtf_onnx_list_weights(dtf_model *model);
