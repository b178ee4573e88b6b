// Makes what has been read from model files as fast as a graph that is written with care. It builds the needed nodes
// again, through the rules of import/layouts.h, patterns.h and norms.h, with constants folded and repeats merged.
#pragma once

#include "import/known.h"

// Whether a node is taken as it is: a variable, a placeholder, or a node of the graph file.
static inline bool dtf_is_boundary(const dtf_node *node) {
    return node->written || dtf_node_is(node, "Variable") || dtf_node_is(node, "Placeholder");
}

// By node id, up to the boundaries. Freed with free().
bool *dtf_find_needed(const dtf_graph *graph, const dtf_outputs *values);

// Replaces each of the values.
DTF_MUST_USE dtf_status dtf_tidy(dtf_knowledge *knowledge, dtf_outputs *values);
