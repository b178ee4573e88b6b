// The `data` section's sources, seen from the graph.
#pragma once

#include "front/job.h"

// A new object that gives each placeholder its source, for a split that may be one path or one object of options.
DTF_MUST_USE dtf_status dtf_expand_split(const dtf_graph *graph, json_t *written, json_t **expanded);

// What the graph does with a value of the data.
typedef struct {
    bool labels;             // a loss takes it as such
    const dtf_node *one_hot; // the shallowest that takes it as it is, or NULL
} dtf_value_use;

// By node id, among the nodes that are `used`, or all if that is NULL. The caller frees the array.
dtf_value_use *dtf_find_uses(const dtf_graph *graph, const bool *used);

// A new source that says so, or NULL for NULL.
json_t *dtf_source_with_use(json_t *source, dtf_value_use use);
