// Variable, and the ops with which a graph writes to one: Assign and AssignAdd. A Table is a variable too, with the
// spec float32 [0, dim]; only lookups read it (ops/table.h).
#pragma once

#include "ir/graph.h"
#include "ops/initializer.h"

typedef struct {
    dtf_spec spec;
    json_t *init; // NULL for zeros
    bool trainable;
    bool dense_updates; // rows that a step has not looked up get the update of a gradient of zeros
    int64_t partitions;
    const char *container; // NULL if not given

    // Of a model file's: the ps task that it has for each partition, or -1. A cluster that lacks one of them, or a run
    // without ps tasks, passes over both this and `partitions`.
    json_t *ps_tasks;

    int64_t dim, min_count, ttl; // of a Table; `ttl` is 0 for none

    dtf_ints shape;              // as written; read `spec`
    dtf_initializer initializer; // `init`, parsed
} dtf_variable_params;

static inline bool dtf_is_table(const dtf_node *node) {
    return dtf_node_is(node, "Table");
}

static inline bool dtf_is_variable(const dtf_node *node) {
    return dtf_node_is(node, "Variable") || dtf_is_table(node);
}
