// How a batch is cut into slices, and the order in which their values are joined.
//
// That order is a tree that depends on the number of slices alone: four neighbours are joined from left to right, then
// four such groups, and so on. So no bit depends on which worker had which slice, though a worker joins most of its own
// before it sends them, and holds only one unfinished value for each level of the tree.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

// Consecutive examples, or slices.
typedef struct {
    int64_t first, count;
} dtf_span;

typedef DTF_VEC(dtf_span) dtf_spans;

typedef struct {
    int64_t examples; // in a batch
    int64_t slices;
    int64_t size;   // of each slice but the last; or 0 if they are as even as can be, the longer ones first
    int64_t stride; // from one step's first example to the next's
} dtf_slicing;

// The `index`-th of `count` parts that are as even as can be, the longer ones first.
dtf_span dtf_span_part(dtf_span whole, int64_t index, int64_t count);

// The examples of one of a slice's towers. None has more than the same tower of the first slice.
dtf_span dtf_slice_examples(const dtf_slicing *slicing, int64_t slice, int tower, int towers);

// A term is the joined value of some slices. This says whether the tree joins two terms, the earlier first.
bool dtf_terms_join(dtf_span earlier, dtf_span later, int64_t slices);

// The terms that are left of some slices, once all that can be joined among them are.
void dtf_list_terms(dtf_span own, int64_t slices, dtf_spans *terms);
