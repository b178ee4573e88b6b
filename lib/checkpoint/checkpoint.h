// Reading a checkpoint. Damage is DTF_FAILED and names the file; a format newer than this build's is DTF_INVALID.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "checkpoint/best.h"
#include "checkpoint/order.h"
#include "checkpoint/rating.h"
#include "checkpoint/shard.h"
#include "checkpoint/tables.h"

enum { DTF_CHECKPOINT_VERSION = 2, DTF_ALL_SHARDS = -1 };

typedef struct {
    const char *path;
    int64_t bytes, header_bytes;
    const char *header_checksum;
} dtf_checkpoint_shard;

// Where some rows of a tensor lie.
typedef struct {
    int shard; // an index into the checkpoint's `shards`
    int64_t first_row, rows, offset;
    const char *checksums;
} dtf_checkpoint_extent;

typedef struct {
    const char *key, *variable, *slot;
    dtf_spec spec;
    dtf_checkpoint_extent *extents; // in row order
    size_t extent_count;
} dtf_checkpoint_tensor;

// Never changes once open, so threads may share it.
typedef struct {
    const char *path;
    const char *checksum; // of the manifest, and so of all
    int64_t step;
    json_t *facts;
    dtf_checkpoint_order order;
    double loss; // over the last steps; NaN if it is not known
    dtf_rated_checkpoint last_good;
    dtf_best best; // without a metric if there is no such record
    dtf_checkpoint_shard *shards;
    int shard_count;
    dtf_checkpoint_tensor *tensors;
    size_t tensor_count;
    dtf_map by_key;
    dtf_saved_tables tables;
    json_t *manifest, *best_record;
    dtf_arena arena;
    int manifest_fd; // locked, or -1
} dtf_checkpoint;

// Checks the manifest and the shards' sizes, but not their bytes. Given a folder of checkpoints, it opens the newest,
// without falling back. DTF_NOT_FOUND if there is none, or if it has just been pruned. Once open, it is not pruned.
DTF_MUST_USE dtf_status dtf_checkpoint_open(const char *path, dtf_checkpoint **out);
void dtf_checkpoint_close(dtf_checkpoint *checkpoint);

// Checks every byte of shard 0 to shard_count - 1, or of DTF_ALL_SHARDS.
DTF_MUST_USE dtf_status dtf_checkpoint_verify(const dtf_checkpoint *checkpoint, int shard);

// NULL if there is none.
const dtf_checkpoint_tensor *dtf_checkpoint_find(const dtf_checkpoint *checkpoint, const char *key);
const dtf_saved_table *dtf_checkpoint_table(const dtf_checkpoint *checkpoint, const char *name);

// Takes whole elements in order, `offset` counting bytes from the first row that was asked for.
typedef dtf_status dtf_checkpoint_sink_fn(void *context, int64_t offset, const void *bytes, size_t length);

// Any rows, however they were saved. Each block is verified before it is handed over. An unknown key is DTF_NOT_FOUND.
DTF_MUST_USE dtf_status dtf_checkpoint_stream_rows(const dtf_checkpoint *checkpoint, const char *key, int64_t first_row,
                                                   int64_t rows, dtf_checkpoint_sink_fn *write, void *context);
