// Expands a collective (ops/collective.h) into this task's transfers and arithmetic.
#pragma once

#include "lower/transfers.h"

// One replica's value of a collective's input.
typedef struct {
    int replica;
    dtf_placed_value values[2]; // the second is for MergeSliceRows
} dtf_contribution;

// Where its result is wanted.
typedef struct {
    int task, replica;
    dtf_outputs result; // if that is this task: its outputs, or the last terms of a spliced sum; the caller frees them
} dtf_receiver;

typedef struct {
    const dtf_node *node;
    dtf_contribution *contributions; // in the order of their slices
    size_t contribution_count;
    dtf_receiver *receivers;
    size_t receiver_count;
} dtf_collective_call;

// What the collectives of a routine share. Empty when zeroed.
typedef struct {
    dtf_spans *terms;  // by replica, once they are needed
    int64_t *load;     // by replica: the bytes that it has been given to join
    dtf_int_map folds; // a value is folded once, however many collectives read it
} dtf_collective_state;

// With the expander's note and turn set for the collective.
void dtf_expand_collective(dtf_expander *expander, dtf_collective_state *state, const dtf_collective_call *call);

void dtf_collective_state_free(dtf_collective_state *state, size_t replica_count);
