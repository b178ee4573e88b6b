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
