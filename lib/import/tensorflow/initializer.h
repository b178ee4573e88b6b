// The first values that a TensorFlow graph gives a variable.
#pragma once

#include "import/tensorflow/variables.h"

// Sets the variable's `init`, or leaves it NULL if its first values are constants of the file, to be streamed. Any
// other initializer is an error that names it.
DTF_MUST_USE dtf_status dtf_tf_read_initializer(const dtf_tf_file *file, dtf_tf_variable *variable);

DTF_MUST_USE dtf_status dtf_tf_initializer_stream(const dtf_tf_file *file, const dtf_tf_variable *variable,
                                                  dtf_block_fn *take, void *context);
