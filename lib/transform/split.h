// The split pass: from the logical graph, which means one whole batch, to the graph of one slice of it.
//
// Each value is whole, cut along an axis, or a partial sum. An op's split rule (dtf_op.cut) says how those pass through
// it, and where an input is not as the rule needs it, a collective makes it so. Gathering all inputs is always right.
// Gradients are split like anything else, so a ratio of sums or a batch's statistics need no special case.
#pragma once

#include "protocol/routine.h"
#include "transform/gradients.h"
#include "transform/select.h"

typedef struct {
    const dtf_selection *selection;
    const dtf_spec *sources; // by node id: a used Placeholder's spec for the whole batch
    const dtf_spec *feeds;   // by their number
    int forward_count;       // later nodes are gradients
    const dtf_node *gradient_seed;
    double gradient_weight; // of this batch's gradients and increments, in an update that averages several

    int64_t examples;
    int64_t slice_examples; // at most
    bool divided;           // there are several slices or towers
    bool training;
    int64_t seed;

    // The slices are an evaluation's batches. A value that pairs examples, or that the whole has no shape for, is then
    // the mean of the batches' values.
    bool may_average;
} dtf_split_request;

// What a routine is for. The pass replaces each by its counterpart in the slice's graph.
typedef struct {
    dtf_outputs values;                   // whole
    dtf_outputs terms;                    // a slice's term of each one's sum
    DTF_VEC(dtf_lookup_gradient) lookups; // of these, `lookup` becomes a RowGradient
    dtf_nodes targets;
} dtf_split_roots;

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
} dtf_slice_graph;

// `out` must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_split_graph(const dtf_split_request *request, dtf_split_roots *roots, dtf_slice_graph *out);

void dtf_slice_graph_free(dtf_slice_graph *sliced);
void dtf_split_roots_free(dtf_split_roots *roots);
