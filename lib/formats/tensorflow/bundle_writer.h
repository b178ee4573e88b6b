// Writes a TensorFlow checkpoint of one shard, in pieces. What cannot be written is DTF_FAILED.
#pragma once

#include "formats/tensorflow/bundle.h"

typedef struct dtf_tf_writer dtf_tf_writer;

// Gives `length` bytes of a whole tensor in dtf's dtype, from `offset` on, in whole elements.
typedef dtf_status dtf_tf_fill_fn(void *context, int64_t offset, int64_t length, void *out);

DTF_MUST_USE dtf_status dtf_tf_writer_create(const char *prefix, dtf_tf_writer **out);

// Each key is given once, in any order.

// Byte for byte, whatever its type.
DTF_MUST_USE dtf_status dtf_tf_writer_copy(dtf_tf_writer *writer, const dtf_tf_bundle *bundle,
                                           const dtf_tf_entry *entry);

// With the key, type and spec of `form`, and its slices if it is partitioned. A real is rounded to the type; a number
// that the type cannot hold is refused.
DTF_MUST_USE dtf_status dtf_tf_writer_add(dtf_tf_writer *writer, const dtf_tf_entry *form, dtf_tf_fill_fn *fill,
                                          void *context);

// Both free the writer. At every moment the prefix is the whole of the older checkpoint, or of this one.
// `metadata` is an object of strings, or NULL.
DTF_MUST_USE dtf_status dtf_tf_writer_finish(dtf_tf_writer *writer, json_t *metadata);
void dtf_tf_writer_abandon(dtf_tf_writer *writer); // NULL is allowed

// The type that stores a dtype as it is.
int dtf_tf_type_of(dtf_dtype dtype);
