// A Select on Training is a choice between two computations, of which a routine runs only its own.
#pragma once

#include "ir/graph.h"

// Whether it is such a Select, which broadcasts neither.
bool dtf_is_choice_by_mode(const dtf_node *node);

// By node id: the input, 1 or 2, that such a node stands for; or 0. One whose other input would change a variable is
// left as it is. Freed with free().
uint8_t *dtf_find_branches(const dtf_graph *graph, bool training);

// As dtf_graph_mark_needed, but only along the chosen inputs.
void dtf_mark_needed_in_mode(const dtf_graph *graph, bool training, bool *marks);

// An input; but the chosen one in place of the other.
static inline dtf_output dtf_live_input(const uint8_t *branches, const dtf_node *node, int input) {
    return node->inputs[input && branches[node->id] ? branches[node->id] : input];
}
