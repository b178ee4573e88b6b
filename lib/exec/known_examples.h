// What a routine's Batch nodes share: they all read the same examples, which are worked out once.
#pragma once

#include "data/grouping.h"

typedef struct {
    int64_t batch_position, length;
} dtf_known_length;

typedef struct {
    int64_t first_position;
    DTF_VEC(int64_t) examples;
    DTF_VEC(dtf_known_length) longest; // by column: its longest list in one batch
    dtf_grouping window;
} dtf_known_examples;

static inline void dtf_known_examples_free(dtf_known_examples *known) {
    free(known->examples.items);
    free(known->longest.items);
    free(known->window.examples.items);
}
