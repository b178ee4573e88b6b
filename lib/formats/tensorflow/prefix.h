// From what a user types for a TensorFlow checkpoint or model to its prefix, and from that to its files.
#pragma once

#include "base/status.h"

// Whether the path is for dtf_tf_find_prefix, if only to be told what is wrong: a prefix, one of its files, a
// `checkpoint` file, a folder with one or with an index, a SavedModel, or a V1 checkpoint or a Keras file.
bool dtf_tf_is_checkpoint(const char *path);

// Whether the folder has a `checkpoint` file or an index, and is no SavedModel.
bool dtf_tf_holds_checkpoints(const char *folder);

// Whether an index or a shard has exactly this prefix.
bool dtf_tf_prefix_exists(const char *prefix);

// Whether it is for dtf_tf_find_graph, likewise: any of those, a .pb file, or a form of model that dtf does not read.
bool dtf_tf_is_model(const char *path);

// Whether TensorFlow or Keras would take a file of this name for theirs, or it is the prefix of a checkpoint.
bool dtf_tf_claims_name(const char *path);

// The file with the model's graph: a .meta file, a saved_model.pb or another .pb file. Freed with free().
DTF_MUST_USE dtf_status dtf_tf_find_graph(const char *path, char **file);

// Both are freed with free().
DTF_MUST_USE dtf_status dtf_tf_find_prefix(const char *path, char **prefix);
DTF_NEVER_NULL char *dtf_tf_shard_path(const char *prefix, int shard, int shards);

// Removes the prefix's data files, but for those of a checkpoint with that many shards.
void dtf_tf_remove_other_shards(const char *prefix, int shards);

// Makes it the latest in the `checkpoint` file beside it, which keeps the others that it lists.
DTF_MUST_USE dtf_status dtf_tf_make_latest(const char *prefix);
