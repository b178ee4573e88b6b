// The placeholders by which a TensorFlow script tells its graph whether it is training.
#pragma once

#include "import/tensorflow/scope.h"

// Whether a bool scalar of that name can only be one: "is_training", "model/phase_train_1".
bool dtf_tf_names_training(const char *name);

// Whether it reads a bool variable of such a name, which a script sets before each kind of run.
bool dtf_tf_reads_training(dtf_tf_place place);

// For whoever trains: that a scalar placeholder, which the script may have fed in training alone, takes its default.
void dtf_tf_note_default(dtf_tf_place placeholder, const char *name);
