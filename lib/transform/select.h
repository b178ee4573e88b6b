// Pruning: the nodes of the job's graph that one routine runs, and the form in which each reads a variable.
#pragma once

#include "ir/graph.h"

// Give it the graph with dtf_selection_start, add feeds and roots, and then call dtf_select. Arrays go by node id.
typedef struct {
    const dtf_graph *graph;
    dtf_outputs values; // roots
    dtf_nodes targets;

    uint8_t *branches; // ops/branches.h
    bool *used;        // all that the roots need, up to the feeds
    bool *copied;      // what runs: not the way from a table to a lookup that is lowered
    bool *assigned;    // variables
    dtf_node **tables; // of a lookup that takes its rows where they live

    int feed_count;
    int **feeds;       // NULL, or for each output its feed's number plus one
    dtf_node ***views; // NULL, or for each input that is a variable the last assignment that the node comes after
    dtf_arena arena;
} dtf_selection;

void dtf_selection_start(dtf_selection *selection, const dtf_graph *graph, bool training);
void dtf_selection_feed(dtf_selection *selection, dtf_output output, int feed);
void dtf_select(dtf_selection *selection);
void dtf_selection_free(dtf_selection *selection);

// The feed's number, or -1.
int dtf_selection_feed_of(const dtf_selection *selection, dtf_output output);

// Assign and AssignAdd, which are the only ops of a job's graph that change a variable.
static inline bool dtf_is_assignment(const dtf_node *node) {
    return node->op->flags & DTF_OP_MUTATES;
}
