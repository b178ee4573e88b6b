// Adds nodes to a graph by op name. The first error sticks and later calls do nothing, so callers check once.
#pragma once

#include "ir/graph.h"

typedef struct {
    dtf_graph *graph;
    dtf_status status;

    // Given to each node that is added. Its name is "SCOPE/OP", made unique.
    const char *scope;
    const dtf_node *origin;
    int device, lane;
} dtf_builder;

// Takes over the reference to `def.attrs`. `def.name` may be NULL. Returns NULL after an error.
dtf_node *dtf_build_node(dtf_builder *builder, dtf_node_def def);

// Returns output 0, and takes over the reference to `attrs`, which may be NULL.
dtf_output dtf_build_from(dtf_builder *builder, const char *op, json_t *attrs, const dtf_output *inputs, int count);

// dtf_build(builder, "Mul", NULL, x, y)
#define dtf_build(builder, op, attrs, ...) \
    dtf_build_from(builder, op, attrs, (const dtf_output[]){__VA_ARGS__}, \
                   (int)(sizeof((const dtf_output[]){__VA_ARGS__}) / sizeof(dtf_output)))

// A float32 scalar.
dtf_output dtf_build_scalar(dtf_builder *builder, double value);

static inline dtf_output dtf_port(dtf_output output, int port) {
    return (dtf_output){output.node, port};
}

// What an op's `gradient` hook works with. The nodes that it builds must hold for any batch size.
typedef struct dtf_gradient {
    dtf_builder *builder;
    dtf_node *node;
    const dtf_output *dy; // one an output; "none" where no gradient arrives, but never all of them
    const bool *wanted;   // one an input
    dtf_output *dx;       // one an input, with that input's shape; left "none" where no gradient flows
} dtf_gradient;
