// The ops by which a batch is shared among slices, and put together again.
//
// A collective has an input for each role of the workers, which stands for that value in each of their slices. A task
// expands it into transfers and arithmetic (lower/collectives.c).
//
//     CombineSlices(x...)             the slices' values, joined two at a time by the op `by`, over a fixed tree
//     GatherSlices(x...)              the slices' values end to end, along the first axis
//     MergeSliceRows(ids, rows, ...)  the sum of the slices' sparse gradients, in the order of the slices
//
//     Share(x)        a slice's equal share of a whole value, so that the shares add up to it
//     Part(x)         a slice's own rows of a whole value
//     Blank(outline)  a shape without data, for an input of which only that is read; the outline is optional
//     SliceWeight()   the slice's examples over the batch's
//     RowGradient(ids, [mask, weights], dy)  marks the sparse gradient of a lookup or of bags
#pragma once

#include "ir/builder.h"
#include "ops/runtime.h"

typedef struct {
    dtf_spec_attr spec; // of the result; by default as the inputs
    const char *by;
    json_t *with;   // the attributes of `by`
    int64_t offset; // of a sum: it is of the window with the result's spec, from this byte on
    int64_t rows;   // of the table, for MergeSliceRows
    bool own;       // only of the slices of the replica that gets the result
    bool spliced;   // its one reader adds up the last few terms itself
    bool narrow;    // it travels as bfloat16
    bool shrinks;   // it may be smaller than planned, so it cannot be cut into chunks
} dtf_collective_params;

// Part and Blank.
typedef struct {
    dtf_spec_attr spec;
    int64_t axis;
    int64_t rows; // on that axis, for each example; 0 for a Blank of the whole batch
} dtf_part_params;

// Takes over the reference to `with`. `spec` may be NULL.
dtf_output dtf_build_combined(dtf_builder *builder, const char *by, json_t *with, const dtf_spec *spec, dtf_output x);

static inline dtf_output dtf_build_slice_sum(dtf_builder *builder, dtf_output x) {
    return dtf_build_combined(builder, "AddN", NULL, NULL, x);
}
