// The variables of a TensorFlow model, as its weights.
#pragma once

#include "import/tensorflow/scope.h"

DTF_MUST_USE dtf_status dtf_tf_list_weights(dtf_model *model);
void dtf_tf_variables_free(struct dtf_tf_variables *variables); // NULL is allowed

// Gives the graph a Variable for each weight.
DTF_MUST_USE dtf_status dtf_tf_add_variables(dtf_tf_reader *reader);

// The Variable of the weight with that name, which is without the prefix; or "none".
dtf_output dtf_tf_find_variable(const dtf_tf_reader *reader, const char *name);
