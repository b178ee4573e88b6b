// A copy of a SavedModel's folder, for which the caller writes new variables.
//
// A new folder appears whole or not at all. One that exists has no SavedModel yet, or one with the same graph, so that
// replacing its checkpoint replaces the model. Its other files stay.
#pragma once

#include "base/memory.h"
#include "formats/tensorflow/graph_file.h"

#define DTF_TF_VARIABLES_PREFIX "variables/variables"

enum { DTF_TF_MAX_ASSETS = 100 * 1000 };

typedef struct {
    const dtf_tf_file *source;
    const char *folder;
    DTF_VEC(const char *) files; // that are copied, relative to either folder; the graph's is the last
    const char *place;           // where they go until it is finished; NULL before it has begun
    dtf_arena arena;
} dtf_tf_saved_copy;

// Writes nothing. `copy` must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_tf_saved_copy_plan(const dtf_tf_file *source, const char *folder, dtf_tf_saved_copy *copy);
void dtf_tf_saved_copy_free(dtf_tf_saved_copy *copy);

// The variables are written within `place`, between these two. After a failure it is abandoned, and may begin again.
DTF_MUST_USE dtf_status dtf_tf_saved_copy_begin(dtf_tf_saved_copy *copy);
DTF_MUST_USE dtf_status dtf_tf_saved_copy_finish(dtf_tf_saved_copy *copy);
void dtf_tf_saved_copy_abandon(dtf_tf_saved_copy *copy);

// Writes the file as it was opened, whatever has its name by now.
DTF_MUST_USE dtf_status dtf_tf_file_copy(const dtf_tf_file *file, const char *path);
