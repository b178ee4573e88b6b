// A symbolic dataflow graph. Nodes are checked as they are added, and each comes after all that it needs.
#pragma once

#include <jansson.h>

#include "base/map.h"
#include "base/memory.h"
#include "ir/op.h"

typedef struct dtf_node dtf_node;

// One output of a node. A zeroed one is "none".
typedef struct {
    dtf_node *node;
    int port;
} dtf_output;

struct dtf_node {
    int id; // its index in the graph
    const char *name;
    const dtf_op *op;
    json_t *attrs; // may be NULL or shared with other nodes, and never changes
    void *params;  // the attributes, as the op's struct

    int input_count, after_count, output_count;
    dtf_output *inputs;
    dtf_node **after; // control inputs
    dtf_spec *outputs;

    // What the graph file asked for; NULL where it is silent.
    const char *device_request;
    const char *colocate_with;

    // The node of the graph file that this one was made for (a gradient, a bare number, a replica); else NULL.
    const dtf_node *origin;

    int device; // in a placed graph, an index into the topology's devices
    int lane;   // in a placed graph, the loop that it belongs to
};

typedef struct dtf_graph {
    DTF_VEC(dtf_node *) nodes;
    dtf_map by_name;
    dtf_arena arena;
} dtf_graph;

typedef struct {
    const char *name;
    const dtf_op *op;
    json_t *attrs; // the node takes its own reference
    int input_count, after_count;
    const dtf_output *inputs;
    dtf_node *const *after;
} dtf_node_def;

dtf_graph *dtf_graph_new(void);
void dtf_graph_free(dtf_graph *graph);

// Checks the name, the attributes and the shapes. An error starts with `node "NAME" (OP): `.
DTF_MUST_USE dtf_status dtf_graph_add(dtf_graph *graph, const dtf_node_def *def, dtf_node **added);

dtf_node *dtf_graph_find(const dtf_graph *graph, const char *name);

// Finds "name" or "name:1" as a user would write it, with a suggestion when there is no such node.
// A node without outputs, such as a NoOp, is found with port 0.
DTF_MUST_USE dtf_status dtf_graph_resolve(const dtf_graph *graph, const char *reference, dtf_output *output);

// `wanted` if no node has that name, else the same with a suffix. The graph owns the result.
const char *dtf_graph_unique_name(dtf_graph *graph, const char *wanted);

// Extends `marks`, one a node, to all that the marked nodes need.
void dtf_graph_mark_needed(const dtf_graph *graph, bool *marks);

static inline const dtf_spec *dtf_output_spec(dtf_output output) {
    return &output.node->outputs[output.port];
}

static inline const dtf_spec *dtf_input_spec(const dtf_node *node, int input) {
    return dtf_output_spec(node->inputs[input]);
}

// The name to use in messages: that of the user's node, for one that dtf made.
static inline const char *dtf_node_label(const dtf_node *node) {
    return node->origin ? node->origin->name : node->name;
}

bool dtf_node_is(const dtf_node *node, const char *op_name);

// A node as its op's hooks see it. Release it with dtf_inference_free.
dtf_inference dtf_node_inference(const dtf_node *node);
void dtf_inference_free(dtf_inference *inference);
