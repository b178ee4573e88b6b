// TensorFlow's checkpoints: PREFIX.index, which lists tensors by key, and their bytes in PREFIX.data-N-of-M.
// Errors are DTF_INVALID, and name the file and the tensor.
#pragma once

#include "formats/tensorflow/bundle_data.h"
#include "formats/tensorflow/prefix.h"

#define DTF_TF_OBJECTS_KEY "_CHECKPOINTABLE_OBJECT_GRAPH"

// Takes any path that dtf_tf_find_prefix does.
// Checks the whole index, against the shards' sizes too. The shards stay open, so they may be removed meanwhile.
DTF_MUST_USE dtf_status dtf_tf_bundle_open(const char *path, dtf_tf_bundle **out);
void dtf_tf_bundle_close(dtf_tf_bundle *bundle); // NULL is allowed

// NULL if there is none.
const dtf_tf_entry *dtf_tf_bundle_find(const dtf_tf_bundle *bundle, const char *key);
