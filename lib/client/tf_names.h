// Naming the variables of a TensorFlow checkpoint as a job does.
#pragma once

#include "formats/tensorflow/roles.h"
#include "import/import.h"

// Both fill `names`, which has a place for each entry and starts zeroed. Those of variables get a name, and a copy gets
// that of its original.

// The model's own checkpoint. Only its weights are named.
void dtf_tf_name_weights(const dtf_model *model, const char **names);

// Any other. Without `renames`, the rules of client/renames.h, an entry is a model's weight if it has that weight's
// key; or its place among the objects, as all others that are trained do too. Else it goes by its own name; or by its
// path, if that name is not its alone. An entry with another role is named only if the job has such a variable.
DTF_MUST_USE dtf_status dtf_tf_name_entries(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles,
                                            const dtf_job *job, const dtf_models *models, const char *const *renames,
                                            size_t rename_count, dtf_arena *arena, const char **names);
