// The hash of a column's values, which dtf-data(5) defines. Internal to this module.
//
// Checkpoints hold these hashes, so no result may ever change.
#pragma once

#include "base/memory.h"
#include "formats/number.h"

// Numbers are hashed in blocks, each with the hash of the one before as its seed. The cache keeps each block's hash,
// so the hash of any beginning of a column costs one block at most.
enum { DTF_HASHED_BLOCK = 1 << 14 };

// For up to a block of numbers that fit `dtype`. Their values count, and not their type.
uint64_t dtf_hash_block(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype, uint64_t seed);

// Hashes numbers as they come. It starts zeroed.
typedef struct {
    DTF_VEC(uint64_t) hashes; // of the whole blocks
    char *rest;
    int64_t rest_count;
} dtf_block_hasher;

void dtf_block_hasher_add(dtf_block_hasher *hasher, dtf_number_type type, const void *numbers, int64_t count,
                          dtf_dtype dtype);
void dtf_block_hasher_free(dtf_block_hasher *hasher);
