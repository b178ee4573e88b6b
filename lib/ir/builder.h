// Adds nodes to a graph by op name, and what an op's hooks that do so work with. The first error sticks and later calls
// give "none", which every function here accepts, so callers check once.
#pragma once

#include "ir/graph.h"

typedef struct dtf_builder {
    dtf_graph *graph;
    dtf_status status;

    // Given to each node that is added.
    const char *name;
    const dtf_node *origin;

    void (*on_added)(struct dtf_builder *builder, dtf_node *node); // optional: for each primitive

    const dtf_node_def *composite; // that is being decomposed, or NULL
    uint64_t draws;                // random ops in it so far
} dtf_builder;

// Later nodes are made for this one, which may be NULL.
void dtf_build_for(dtf_builder *builder, const dtf_node *node);

// Takes over the reference to `def.attrs`. Of a composite it adds the parts, and returns an Identity of their result.
dtf_node *dtf_build_node(dtf_builder *builder, dtf_node_def def);

// Returns output 0, and takes over the reference to `attrs`, which may be NULL.
dtf_output dtf_build_from(dtf_builder *builder, const char *op, json_t *attrs, const dtf_output *inputs, int count);

// dtf_build(builder, "Mul", NULL, x, y)
#define dtf_build(builder, op, attrs, ...) \
    dtf_build_from(builder, op, attrs, (const dtf_output[]){__VA_ARGS__}, \
                   (int)(sizeof((const dtf_output[]){__VA_ARGS__}) / sizeof(dtf_output)))

// A float32 scalar.
dtf_output dtf_build_scalar(dtf_builder *builder, double value);

// A copy of `attrs`, which may be NULL, with one more. Takes over the reference to `value`.
json_t *dtf_attrs_with(json_t *attrs, const char *key, json_t *value);

// For `gradient`. The nodes that it builds must hold for any size of the named dimensions.
typedef struct dtf_gradient {
    dtf_builder *builder;
    dtf_node *node;
    const dtf_output *dy; // one an output; "none" where no gradient arrives, but never all of them
    const bool *wanted;   // one an input
    dtf_output *dx;       // one an input, with that input's shape; left "none" where no gradient flows
} dtf_gradient;

// For `split`. It builds a slice's work, and may join the slices with the ops of ops/collective.h. An output that is
// then the same in all slices counts as whole; any other is as the cut says.
typedef struct dtf_splitting {
    dtf_builder *builder;
    const dtf_op *op;
    json_t *attrs;
    const dtf_inference *whole;
    const dtf_cut *cut;
    const dtf_output *inputs; // as the cut asks for them
    dtf_output *outputs;      // all "none", if the op serves as it is after all

    // Where shapes differ from step to step, `whole` has their bounds (ops/outline.h).
    const dtf_output *input_outlines, *output_outlines;
    bool runs_vary; // of the cut's input; else its indexes for each example in a run may
} dtf_splitting;

// For `compose`.
typedef struct dtf_composition {
    dtf_builder *builder;
    json_t *attrs;
    const void *params;
    int input_count;
    const dtf_output *inputs;
    dtf_output result;
} dtf_composition;
