// A symbolic dataflow graph. Nodes are checked as they are added, and each comes after all that it needs.
#pragma once

#include <jansson.h>

#include "base/headroom.h"
#include "base/int_map.h"
#include "base/map.h"
#include "base/memory.h"
#include "ir/op.h"

typedef struct dtf_node dtf_node;

// One output of a node. A zeroed one is "none".
typedef struct {
    dtf_node *node;
    int port;
} dtf_output;

typedef DTF_VEC(dtf_output) dtf_outputs;
typedef DTF_VEC(dtf_node *) dtf_nodes;

// Nodes that are alike share their attributes and specs, so none of these ever changes.
struct dtf_node {
    int id; // its index in the graph
    int input_count, after_count, output_count;
    const char *name; // of the file's node that it is, or was made for
    const dtf_op *op;
    json_t *attrs;      // may be NULL
    const void *params; // the attributes, as the op's struct

    dtf_output *inputs;
    dtf_node **after; // control inputs
    const dtf_spec *outputs;

    // The file's node that this one was made for (a gradient, a bare number, part of a composite, a copy); else NULL.
    const dtf_node *origin;
    const struct dtf_written *written; // only of a node of the file
};

// What the file says of a node besides its attributes; NULL where it is silent.
typedef struct dtf_written {
    const dtf_op *op; // a composite's own node is an Identity of what it is made of
    const char *device, *colocate_with;
} dtf_written;

typedef const dtf_op *dtf_op_finder(const char *name);

// Inputs, control inputs and outputs, of all the nodes of any graph.
enum { DTF_MAX_PORTS = 32 * 1000 * 1000 };

// What ops/size.c keeps about a named size.
typedef struct {
    const struct dtf_size *meaning; // NULL for a name of the data's own
    dtf_nodes holders;              // by node id: a placeholder with that name that the node is computed from, or NULL
} dtf_name_facts;

typedef struct dtf_graph {
    dtf_nodes nodes;
    dtf_op_finder *find_op;
    dtf_dim_names dim_names;
    dtf_name_facts name_facts[DTF_MAX_DIM_NAMES + 1];
    dtf_map by_name;
    dtf_int_map known_attrs, known_specs;
    DTF_VEC(json_t *) held;
    int64_t ports;
    dtf_growth growth;
    dtf_arena arena;
} dtf_graph;

typedef struct {
    const char *name; // borrowed, and it outlives the graph; may be NULL
    const dtf_op *op;
    json_t *attrs; // the graph takes its own reference
    int input_count, after_count;
    const dtf_output *inputs;
    dtf_node *const *after;
    const void *params;      // in place of `attrs`, for a node that is never written out; it is copied
    const dtf_op *composite; // that it is part of, for messages; or NULL
} dtf_node_def;

dtf_graph *dtf_graph_new(dtf_op_finder *find_op);
void dtf_graph_free(dtf_graph *graph);

// Frees what only adding nodes needs.
void dtf_graph_finish(dtf_graph *graph);

// Checks the attributes and the shapes, and then an error starts with `node "NAME" (OP): `. It also refuses to grow
// past what the process has memory for.
DTF_MUST_USE dtf_status dtf_graph_add(dtf_graph *graph, const dtf_node_def *def, dtf_node **added);

// To refuse at once what would otherwise be refused halfway: so many more nodes, with so many inputs and outputs.
DTF_MUST_USE dtf_status dtf_graph_check_ahead(const dtf_graph *graph, double nodes, double ports);

// For control inputs that a node is given after it was added: the same refusal.
DTF_MUST_USE dtf_status dtf_graph_count_inputs(dtf_graph *graph, int64_t count);

// The checks of attributes and shapes, for a node that is not added: a composite.
DTF_MUST_USE dtf_status dtf_graph_check(dtf_graph *graph, const dtf_node_def *def, dtf_node *node);

// The op's struct for these attributes, which the graph owns.
DTF_MUST_USE dtf_status dtf_graph_params(dtf_graph *graph, const dtf_op *op, json_t *attrs, const void **params);

// The same in an arena. It borrows from the attributes.
DTF_MUST_USE dtf_status dtf_read_op_params(const dtf_op *op, json_t *attrs, dtf_arena *arena, const void **params);

// For a caller that knows more of a symbolic dimension than the op's inference did, before any node reads it.
void dtf_graph_refine(dtf_graph *graph, dtf_output value, int axis, int64_t dim);

// Makes a node one of the file's, which can be found by its name.
void dtf_graph_name(dtf_graph *graph, dtf_node *node, dtf_written written);
dtf_node *dtf_graph_find(const dtf_graph *graph, const char *name);

// Finds "name" or "name:1" as a user would write it, with a suggestion when there is no such node.
// A node without outputs, such as a NoOp, is found with port 0.
DTF_MUST_USE dtf_status dtf_graph_resolve(const dtf_graph *graph, const char *reference, dtf_output *output);

// Extends `marks`, one a node, to all that the marked nodes need.
void dtf_graph_mark_needed(const dtf_graph *graph, bool *marks);

static inline const dtf_spec *dtf_output_spec(dtf_output output) {
    return &output.node->outputs[output.port];
}

static inline const dtf_spec *dtf_input_spec(const dtf_node *node, int input) {
    return dtf_output_spec(node->inputs[input]);
}

static inline dtf_output dtf_port(dtf_output output, int port) {
    return (dtf_output){output.node, port};
}

static inline bool dtf_outputs_are_equal(dtf_output a, dtf_output b) {
    return a.node == b.node && a.port == b.port;
}

// A spec of no consequence for "none".
static inline dtf_spec dtf_spec_of(dtf_output value) {
    return value.node ? *dtf_output_spec(value) : (dtf_spec){0};
}

// The name to use in messages.
static inline const char *dtf_node_label(const dtf_node *node) {
    return node->name ? node->name : node->op->name;
}

// The file's node that it is, or was made for; else itself.
static inline const dtf_node *dtf_node_origin(const dtf_node *node) {
    return node->origin ? node->origin : node;
}

// The op as the file names it.
static inline const char *dtf_node_op_name(const dtf_node *node) {
    return (node->written ? node->written->op : node->op)->name;
}

bool dtf_node_is(const dtf_node *node, const char *op_name);

// A node as its op's hooks see it. Release it with dtf_inference_free.
dtf_inference dtf_node_inference(const dtf_node *node);
void dtf_inference_free(dtf_inference *inference);
