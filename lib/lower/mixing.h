// Whether a prediction can be made a batch at a time.
#pragma once

#include "transform/slice_graph.h"

// The first logical node that computes an example's value from other examples, as a mean over the batch does, or NULL.
// `request` is for a batch of several slices.
const dtf_node *dtf_find_mixing(const dtf_split_request *request);
