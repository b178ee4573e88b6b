// Writing one task's share of a checkpoint.
#pragma once

#include "checkpoint/checksum.h"
#include "ir/tensor.h"

// Some rows of a tensor. A scalar is one row.
typedef struct {
    const char *key;      // any text; unique to the tensor
    const char *variable; // the owner's name
    const char *slot;     // "" for the variable itself
    dtf_spec spec;        // of the whole tensor
    int64_t first_row, rows;
    bool frozen; // training has not touched it, so an infinity in it is meant, as in a mask
} dtf_checkpoint_piece;

// Fills `out` with bytes of a piece, `offset` counting from its first row. An error ends the write.
typedef dtf_status dtf_checkpoint_source_fn(void *context, size_t piece, int64_t offset, size_t length, void *out);

// Reads the pieces in order, and returns when the shard is durable. `*summary` is for dtf_checkpoint_commit.
// Shards may have any distinct numbers from 0 up. A float32 that is not finite, in a piece that is not frozen, is
// DTF_NOT_FINITE.
DTF_MUST_USE dtf_status dtf_checkpoint_write_shard(const char *staging, int shard, const dtf_checkpoint_piece *pieces,
                                                   size_t count, dtf_checkpoint_source_fn *read, void *context,
                                                   json_t **summary);
