// The order of examples. The epochs form one endless stream, and a position in it is all the state there is.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    bool shuffle;
    int64_t seed;
} dtf_order;

// The examples at `count` positions from `first_position` on, in a data set of `size` examples.
// Released checkpoints resume by this function, so its results must never change.
void dtf_order_examples(dtf_order order, int64_t size, int64_t first_position, int64_t count, int64_t *examples);

// A big data set is shuffled in blocks of neighbouring examples, so that it can be read from a disk.
enum { DTF_ORDER_BLOCK = 256 };

// For reading ahead. Each position that is a multiple of DTF_ORDER_BLOCK stands for one block that will soon be needed.
// Gives that block's first example, or -1 if the order does not go by blocks.
int64_t dtf_order_coming_block(dtf_order order, int64_t size, int64_t position);
