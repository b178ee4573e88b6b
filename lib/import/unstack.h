// Reads the rows of a tensor through one Split, where a model takes many of them one by one, as x[:, t] in a loop
// does. Each Slice would have a gradient as large as the tensor, so a step would be quadratic in the length.
#pragma once

#include "base/int_map.h"
#include "import/rewriter.h"

// It starts zeroed, and its map must be freed.
typedef struct {
    dtf_int_map tensors; // by output and axis
    dtf_arena *arena;
} dtf_unstacker;

// For each needed node, before any is replaced.
void dtf_count_row(dtf_unstacker *self, const dtf_node *node);

// What takes the place of a node whose inputs have become these; or "none".
dtf_output dtf_unstacked_row(dtf_unstacker *self, dtf_builder *builder, const dtf_node *node, const dtf_output *inputs);
