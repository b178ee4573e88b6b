// Reverse-mode differentiation, as a rewrite that appends nodes to the user's graph.
#pragma once

#include "ir/graph.h"

typedef struct {
    dtf_node *lookup;    // an EmbeddingLookup or a SumRows; its input 1 holds the rows
    dtf_output gradient; // of its output
} dtf_lookup_gradient;

// At most one of the two is set. A variable that gets no gradient has neither.
typedef struct {
    dtf_output dense;
    DTF_VEC(dtf_lookup_gradient) lookups; // when all of the gradient comes from lookups; in the graph's order
} dtf_variable_gradient;

typedef struct {
    dtf_node *seed; // the Const 1.0 that every gradient is a multiple of; its origin is the loss
    int count;
    dtf_variable_gradient *variables; // in the order in which they were given
} dtf_gradients;

// The first and the last follow only their own side of a choice by mode (ops/branches.h).
typedef enum {
    DTF_GRADIENTS_SPARSE_OR_DENSE, // for a training step
    DTF_GRADIENTS_ALL_DENSE,
    DTF_GRADIENTS_DENSE_OUTSIDE_TRAINING,
} dtf_gradient_form;

// `loss` is a float32 scalar, and the variables are distinct. A new node's origin is the forward node that it serves,
// and never a variable unless that is the loss. A gradient may be an output that others share, or the seed itself.
DTF_MUST_USE dtf_status dtf_differentiate(dtf_graph *graph, dtf_output loss, dtf_node *const *variables, int count,
                                          dtf_gradient_form form, dtf_gradients *out);

// Also safe on a zeroed one, and after a failure.
void dtf_gradients_free(dtf_gradients *gradients);

// The Variable or Table that `output` is, directly or through Identity nodes; else NULL.
dtf_node *dtf_variable_behind(dtf_output output);
