// The split pass: from the logical graph, which means one whole batch, to the graph of one slice of it.
//
// Each value is whole, cut along an axis, or a partial sum. An op's split rule (dtf_op.cut) says how those pass through
// it, and where an input is not as the rule needs it, a collective makes it so. Gathering all inputs is always right.
// Gradients are split like anything else, so a ratio of sums or a batch's statistics need no special case.
#pragma once

#include "transform/gradients.h"
#include "transform/slice_graph.h"

// What a routine is for. The pass replaces each by its counterpart in the slice's graph.
typedef struct {
    dtf_outputs values;                   // whole
    dtf_outputs terms;                    // a slice's term of each one's sum
    DTF_VEC(dtf_lookup_gradient) lookups; // of these, `lookup` becomes a RowGradient
    dtf_nodes targets;
} dtf_split_roots;

// `out` must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_split_graph(const dtf_split_request *request, dtf_split_roots *roots, dtf_slice_graph *out);

void dtf_slice_graph_free(dtf_slice_graph *sliced);
void dtf_split_roots_free(dtf_split_roots *roots);
