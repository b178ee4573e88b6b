// The tensors of an open checkpoint (bundle.h), none of which need fit in memory.
#pragma once

#include <bundle.pb-c.h>

#include "base/map.h"
#include "base/memory.h"
#include "formats/blocks.h"
#include "formats/tensorflow/slice.h"
#include "formats/tensorflow/types.h"

enum {
    DTF_TF_MAX_ENTRIES = 1000 * 1000, // tensors and slices
    DTF_TF_MAX_SHARDS = 10000,
    DTF_TF_MAX_SLICES = 10000,   // of one tensor
    DTF_TF_MAX_TEXT = 256 << 20, // bytes of a string that is read, such as the object graph
};

typedef struct {
    const char *key;
    const char *name; // the variable's own name by the object graph, which several may share; else NULL
    int object;       // its number in the object graph, or -1
    int type;         // TensorFlow's
    bool is_number;   // if not, only the shape of `spec` counts, and it cannot be streamed
    dtf_spec spec;    // whole, and as it is streamed
    bool partitioned;
    bool has_gaps;        // as the slot of one part of a variable has. Only what its slices hold can be read
    dtf_tf_slice *slices; // ordered by where they start; just one unless it is partitioned
    size_t slice_count;
} dtf_tf_entry;

typedef struct {
    char *prefix;
    dtf_tf_entry *entries; // ordered by key
    size_t count;
    Tf__CheckpointObjects *objects; // NULL if it is name-based. The numbers that refer to objects are in range
    json_t *metadata;               // strings by name, if dtf wrote it; else NULL

    struct dtf_tf_shard {
        char *path;
        int fd;
    } * shards;
    int shard_count;
    dtf_map by_key;
    dtf_arena arena;
} dtf_tf_bundle;

// The functions below are thread-safe, and verify the checksum of each slice that they touch. Damage may be found after
// some blocks were taken. A real beyond float32 becomes an infinity, as in a cast.

DTF_MUST_USE dtf_status dtf_tf_bundle_stream(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, dtf_block_fn *take,
                                             void *context);

// The blocks' offsets count from the first of these rows.
DTF_MUST_USE dtf_status dtf_tf_bundle_stream_rows(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, int64_t first,
                                                  int64_t rows, dtf_block_fn *take, void *context);

// `offset` and `length` count bytes of the entry's `spec`, in whole elements.
DTF_MUST_USE dtf_status dtf_tf_bundle_read(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, int64_t offset,
                                           int64_t length, void *out);

// Appends the value of a scalar string.
DTF_MUST_USE dtf_status dtf_tf_bundle_read_text(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, dtf_text *text);

// A slice of any type, byte for byte. `take` may be NULL, to verify it only.
DTF_MUST_USE dtf_status dtf_tf_bundle_stream_stored(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry,
                                                    const dtf_tf_slice *slice, dtf_block_fn *take, void *context);
