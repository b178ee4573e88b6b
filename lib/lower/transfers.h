// Builds one task's routine, and carries values to and from it.
//
// Both ends of a transfer make the same calls in the same order, each adding its own half, so they agree on the edge's
// number without a word. A value arrives on a task's CPU:0, and leaves a GPU by way of it too.
#pragma once

#include "ir/builder.h"
#include "protocol/routine.h"

// A value on some task. Other tasks know only its spec.
typedef struct {
    int task;
    dtf_spec spec;
    dtf_output local;
} dtf_placed_value;

// The transfers of one loop in one direction.
typedef struct {
    int replica, loop, from, to;
} dtf_loop_traffic;

typedef struct {
    const dtf_routine *shared;
    dtf_routine *own;
    int self, cpu_count;
    dtf_builder builder;

    // Given to each node that is added. Nodes are sorted by their turn in the end.
    dtf_node_note note;
    int turn;
    DTF_VEC(int) turns; // by node id

    int *edges_to, *edges_from; // so far, by task
    dtf_int_map hops;           // by node id: the Recv nodes of its values on other devices
    DTF_VEC(dtf_loop_traffic) traffic;
    dtf_int_map known_traffic;
    dtf_arena arena;
} dtf_expander;

// Takes over `def`'s attributes, and brings its inputs to the note's device.
dtf_node *dtf_expand_node(dtf_expander *expander, dtf_node_def def);

// The same with a struct of attributes, which may be NULL.
dtf_output dtf_expand_op(dtf_expander *expander, const char *op, const void *params, const dtf_output *inputs,
                         size_t count);

// The value on another task: "none" unless that is this one.
dtf_output dtf_transfer_value(dtf_expander *expander, const dtf_placed_value *value, int to);

// Word that `after` have run on one task, on another.
dtf_node *dtf_transfer_word(dtf_expander *expander, int from, const dtf_nodes *after, int to);

// To come after a node is also to come after its values' copies on other devices.
void dtf_add_with_hops(const dtf_expander *expander, dtf_node *node, dtf_nodes *after);

// Where a loop only sends, the receiver says when it begins each slice, so that the sender cannot fill its memory.
void dtf_pace_loops(dtf_expander *expander);

void dtf_set_after(dtf_expander *expander, dtf_node *node, const dtf_nodes *after);
