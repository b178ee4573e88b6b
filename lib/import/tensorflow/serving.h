// What a SavedModel's signature leaves out of the model as Keras would train it.
#pragma once

#include "import/tensorflow/uses.h"

// Sets the model's signs of inference, and adds to its notes. Its weights must have been listed.
void dtf_tf_note_serving(dtf_model *model, const dtf_tf_uses *uses);
