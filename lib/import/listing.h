// What has been read from model files, as a list of nodes like a graph file's. That is all that the master sees of
// them.
#pragma once

#include "front/nodes.h"

typedef DTF_VEC(const char *) dtf_names;

typedef struct {
    const dtf_graph *graph;
    const dtf_node_reader *own_nodes; // whose names are taken
    const dtf_nodes *variables;
    json_t *placeholders;      // their attributes, by name
    const dtf_outputs *values; // that get the names below
    const dtf_names *names;
} dtf_listing_request;

// Every other node is named after the file's value that it was made for, with "#1", "#2"... after it.
DTF_MUST_USE dtf_status dtf_list_nodes(const dtf_listing_request *request, json_t **nodes);

// Whether the reference is the name with ":0".
bool dtf_names_first_output(const char *reference, const char *name);
