// Named sizes in a graph file: "shape": [-1, "length"] of a Placeholder, and [-1, "batch*length"] of a Reshape or
// a Broadcast.
#pragma once

#include "ir/graph.h"

// Replaces the names in `attrs`, a node's own copy, by what the op reads. Those two get further inputs.
DTF_MUST_USE dtf_status dtf_read_named_sizes(dtf_graph *graph, const dtf_op *op, json_t *attrs, dtf_outputs *inputs);

// Refuses an elementwise node that meets each example with every other only because its inputs' ranks differ.
DTF_MUST_USE dtf_status dtf_check_broadcast(const dtf_graph *graph, const dtf_node *node);
