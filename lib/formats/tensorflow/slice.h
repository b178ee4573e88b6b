// A box within a tensor. Its elements are in the tensor's order, so a run of the tensor holds a run of each slice.
#pragma once

#include "ir/tensor.h"

// Its elements lie together in one shard of a checkpoint.
typedef struct {
    int64_t start[DTF_MAX_RANK];
    dtf_shape shape;
    unsigned unbounded; // a bit for each axis that the index gives as "all", and not by its length
    int shard;
    int64_t offset, size;
    uint32_t checksum;
    _Atomic bool verified;
} dtf_tf_slice;

// How many of its elements come before that one of the whole tensor, which may be its end.
int64_t dtf_tf_slice_count_before(const dtf_tf_slice *slice, const dtf_shape *whole, int64_t element);

// Where one of its elements is in the whole tensor. `*run` elements, from that one on, are adjacent there too.
int64_t dtf_tf_slice_locate(const dtf_tf_slice *slice, const dtf_shape *whole, int64_t element, int64_t *run);

// Appends the key under which an index has a slice of a partitioned tensor.
void dtf_tf_slice_key(const char *key, const dtf_tf_slice *slice, dtf_text *out);
