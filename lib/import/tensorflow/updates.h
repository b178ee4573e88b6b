// Which of a TensorFlow graph's writes a training step makes.
#pragma once

#include "import/tensorflow/scope.h"

// For dtf_model_format.list_updates.
DTF_MUST_USE dtf_status dtf_tf_list_updates(void *reader, const char *const *names, size_t count, dtf_updates *updates);
