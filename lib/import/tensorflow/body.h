// The main graph and the functions of a TensorFlow file, with each node's inputs found.
#pragma once

#include "base/map.h"
#include "base/memory.h"
#include "formats/tensorflow/graph_file.h"

enum { DTF_TF_MOST_PORTS = 1 << 16 }; // inputs or outputs of a node

typedef struct dtf_tf_vertex dtf_tf_vertex;

typedef struct {
    const dtf_tf_vertex *vertex;
    int port;
} dtf_tf_edge;

// A node. A function's arguments are its first ones, with the op "_Arg". TensorFlow 1 calls a function by using its
// name as the op, and such a node is a "PartitionedCall" here.
struct dtf_tf_vertex {
    int index;
    const char *name, *op;
    const Tf__Node *proto;
    const Tf__Function *callee; // of such a call
    int input_count, control_count;
    dtf_tf_edge *inputs;
    const dtf_tf_vertex **controls;
};

typedef struct {
    const Tf__Function *function; // NULL for the main graph
    int count, argument_count, result_count;
    dtf_tf_vertex *vertices;
    dtf_tf_edge *results;
    dtf_map by_name;
} dtf_tf_body;

// A function names an output as "node:OUTPUT:0". This gives the port of that OUTPUT of the op.
typedef int dtf_tf_port_fn(const char *op, const char *output);

// It starts zeroed, and must be freed even after a failure.
typedef struct {
    dtf_tf_body main;
    dtf_map functions; // by name
    DTF_VEC(dtf_tf_body *) all;
    dtf_arena arena;
} dtf_tf_bodies;

// Refuses a name that occurs twice, and an input that is no node.
DTF_MUST_USE dtf_status dtf_tf_bodies_index(const dtf_tf_file *file, dtf_tf_port_fn *port_of, dtf_tf_bodies *bodies);
void dtf_tf_bodies_free(dtf_tf_bodies *bodies);

// Of "name" or "name:1". Its vertex is NULL if there is none.
dtf_tf_edge dtf_tf_find_edge(const dtf_tf_body *body, const char *reference);

bool dtf_tf_is(const dtf_tf_vertex *vertex, const char *op);

// Whether `word` is one of the words, which have spaces between them and may be NULL.
bool dtf_tf_is_among(const char *word, const char *words);
