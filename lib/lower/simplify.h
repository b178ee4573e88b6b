// Less work for the same bits: a repeated expression is computed once, and elementwise chains on a CPU are fused.
// The routine's graph stays as it was placed, and is shown so; only the partitions that tasks run are simplified.
#pragma once

#include "lower/emit.h"

typedef struct {
    const dtf_node *stand_in; // the node whose outputs serve for this one's: itself, if it is kept
    json_t *steps;            // if set, it is kept as a Fused node with these steps and inputs
    dtf_outputs inputs;
} dtf_simplified;

// One for each node of the routine, by id. Only the task's own are changed, and none at `opt_level` 0.
dtf_simplified *dtf_simplify(const dtf_program *program, const dtf_routine *routine, int task);
void dtf_simplified_free(dtf_simplified *nodes, const dtf_routine *routine);

// A repeat of a node that was then fused into another has a stand-in's stand-in.
static inline const dtf_node *dtf_stand_in(const dtf_simplified *nodes, const dtf_node *node) {
    return nodes[nodes[node->id].stand_in->id].stand_in;
}

// fuse.c: for nodes whose repeats have been found.
void dtf_fuse_chains(const dtf_program *program, const dtf_routine *routine, int task, dtf_simplified *nodes);
