// What the split pass is asked for, and what it makes.
#pragma once

#include "protocol/routine.h"
#include "transform/select.h"

typedef struct {
    const dtf_selection *selection;
    const dtf_spec *sources; // by node id: a used Placeholder's spec for the whole batch
    const dtf_spec *feeds;   // by their number
    int forward_count;       // later nodes are gradients
    const dtf_node *gradient_seed;
    double gradient_weight; // of this batch's gradients and increments, in an update that averages several

    // By name: its size, or 0 if that differs from step to step, and `sources` have its bound. NULL if none does.
    const int64_t *fixed_sizes;

    int64_t examples;
    int64_t slice_examples; // at most
    bool divided;           // there are several slices or towers
    bool training;
    int64_t seed;

    // The slices are an evaluation's batches. A value that pairs examples, or that the whole has no shape for, is then
    // the mean of the batches' values.
    bool may_average;
} dtf_split_request;

typedef struct {
    bool per_slice;
    bool by_rows; // a lookup that takes its rows where the table lives
    dtf_node_kind kind;
    int feed;                  // a Blank that stands for a feed: its number plus one
    const dtf_node *table;     // of a RowGradient: the logical Variable
    const dtf_node *needed_by; // of a collective: the logical node; NULL for a root
} dtf_slice_note;

// A node's origin is the file's node that it serves. Dimensions are numbers, for the longest slice.
typedef struct {
    dtf_graph *graph;
    DTF_VEC(dtf_slice_note) notes; // by node id
    bool varies;                   // some are bounds, of sizes that differ from step to step
    bool averages;                 // some value is the mean of an evaluation's batches
    const dtf_node *unbound;       // the first logical node that is so only because the whole has no shape for it
} dtf_slice_graph;
