// The variables and the large constants of a TensorFlow model, as its weights.
#pragma once

#include "import/tensorflow/scope.h"
#include "import/tensorflow/variables.h"

DTF_MUST_USE dtf_status dtf_tf_list_weights(dtf_model *model);

// Gives the graph a Variable for each weight.
DTF_MUST_USE dtf_status dtf_tf_add_variables(dtf_tf_reader *reader);

// The Variable of the weight with that name, which is without the prefix; or "none".
dtf_output dtf_tf_find_variable(const dtf_tf_reader *reader, const char *name);

// What a variable's node holds, or a Const that is a weight; else NULL.
const dtf_tf_part *dtf_tf_part_at(dtf_tf_place node);

// The kinds of the values that stand for a part. A handle has no tensor. A reference, or what is read from a handle,
// has the part's. Both are of weights. A local variable's node gives a tally, which has no tensor either.
extern const dtf_tf_kind dtf_tf_handle, dtf_tf_reference, dtf_tf_tally;

// NULL for any other value.
static inline const dtf_tf_part *dtf_tf_part_of(dtf_tf_value value) {
    bool is_part = value.kind == &dtf_tf_handle || value.kind == &dtf_tf_reference || value.kind == &dtf_tf_tally;
    return is_part ? value.object : NULL;
}
