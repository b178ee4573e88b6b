// The file `checkpoint`, in which TensorFlow names a folder's checkpoints.
#pragma once

#include "base/memory.h"
#include "base/text.h"

#define DTF_TF_STATE_FILE "checkpoint"

enum { DTF_TF_MAX_STATE_BYTES = 16 << 20 };

// Empty when zeroed. Paths are as they were written, and times are the text of seconds.
typedef struct {
    const char *latest, *preserved_time;
    DTF_VEC(const char *) paths, times;
    dtf_arena arena;
} dtf_tf_state;

// Errors leave it to the caller to name the file.
DTF_MUST_USE dtf_status dtf_tf_state_parse(const dtf_text *file, dtf_tf_state *state);
DTF_MUST_USE dtf_status dtf_tf_state_read(const char *path, dtf_tf_state *state);
void dtf_tf_state_print(const dtf_tf_state *state, dtf_text *file);
void dtf_tf_state_free(dtf_tf_state *state);
