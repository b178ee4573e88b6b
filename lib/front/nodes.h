// The file's nodes, which come in any order, to a graph in which each follows all that it needs.
#pragma once

#include "ir/graph.h"

// For inputs that the list does not have: `provide` gives the graph a node of that name, or fails. It may in turn ask
// the reader for nodes.
typedef struct {
    dtf_status (*provide)(void *context, const char *name);
    void *context;
} dtf_outside_nodes;

typedef struct dtf_node_reader dtf_node_reader;

// Checks each node by itself, and adds none. Either list may be NULL; `imported` is what model files have become, and
// has the freedom of their names and of DTF_OP_FOR_MODELS. The reader must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_node_reader_new(dtf_graph *graph, json_t *nodes, json_t *imported,
                                            dtf_outside_nodes outside, dtf_node_reader **reader);
void dtf_node_reader_free(dtf_node_reader *self);

bool dtf_node_reader_has(const dtf_node_reader *self, const char *name);

// Adds a node that it has, with all that this needs, unless it has been added.
DTF_MUST_USE dtf_status dtf_node_reader_add(dtf_node_reader *self, const char *name, dtf_node **node);

// Of "name", "name:1" or "^name". Freed with free().
char *dtf_name_in_reference(const char *reference);
