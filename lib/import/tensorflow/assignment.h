// What a TensorFlow graph writes to its variables. Each write becomes arithmetic on the values from before the step.
#pragma once

#include "import/tensorflow/history.h"

// For dtf_tf_reader.as_seen_by.
dtf_tf_value dtf_tf_as_seen_by(dtf_tf_place node, dtf_tf_place source, dtf_tf_value value);

// The value of a place, once its own node has run too.
dtf_tf_value dtf_tf_final_value(dtf_tf_place place);

// What the writes to one weight come to in a training step. False if none of them runs in one.
bool dtf_tf_sum_up_writes(const dtf_tf_history *history, const dtf_tf_variable *variable, dtf_model_update *update);
