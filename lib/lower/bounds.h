// Which values a graph can take from its data, so that a bad id or label is refused by its file and example.
#pragma once

#include "data/request.h"
#include "transform/select.h"

// By node id, the tightest bound of the selected nodes that get all of that node's values as they are. The caller frees
// the array. What the graph computes first is left to the kernels' own checks.
dtf_value_bound *dtf_find_bounds(const dtf_selection *selection);
