// Any one turn of a loop, as dtf's nodes. A probe stands for each tensor that the loop carries, so the nodes show what
// all turns have in common. None of those that follow from a probe is ever run.
#pragma once

#include "import/operands.h"

enum { DTF_TF_MOST_CARRIED = 256 };

// The rows of the batch that take a step: those where `flags`, a bool for each, is not `inverted`. A zeroed one is all.
typedef struct {
    dtf_output flags;
    bool inverted;
} dtf_tf_row_mask;

// A value that is `stepped` in some rows, and `idle` in the others.
typedef struct {
    dtf_tf_row_mask mask;
    dtf_output stepped, idle;
} dtf_tf_masked;

typedef struct {
    dtf_output probe, first;
    dtf_output next;    // "none" until it is known
    dtf_tf_masked step; // `next`, where idle rows keep their value; or with no mask
    bool counts;        // up by 1, from `start`
    double start;
    struct dtf_tf_layer *layer; // for import/tensorflow/sweep.h
} dtf_tf_carried;

typedef struct {
    bool varies;                // from turn to turn
    struct dtf_tf_steps *steps; // for import/tensorflow/sweep.h
} dtf_tf_turn_facts;

// It starts zeroed, but for the first three.
typedef struct {
    dtf_builder *builder;
    dtf_knowledge *knowledge;
    dtf_arena *arena;

    int carried_count;
    dtf_tf_carried *carried[DTF_TF_MOST_CARRIED];
    struct dtf_tf_node_span *spans;

    const dtf_size *count; // of turns, at least 1; or NULL if that is not known
    dtf_output lengths; // "none", unless the loop ends early, once it has taken as many turns as the longest of these
    bool has_drawn;     // random numbers, for all turns at once
} dtf_tf_turn;

// NULL if there are too many.
dtf_tf_carried *dtf_tf_carry(dtf_tf_turn *turn, dtf_output first);

// Makes the graph's nodes from that id on the turn's. All others are the same in every turn.
void dtf_tf_turn_adopt(dtf_tf_turn *turn, size_t first);

// It stays unknown if it has another shape than the first value.
void dtf_tf_carry_on(dtf_tf_turn *turn, dtf_tf_carried *carried, dtf_output next);

// Sets `count` and `lengths`, if the condition compares counters with limits.
void dtf_tf_count_turns(dtf_tf_turn *turn, dtf_output condition);

// NULL for a node that is not the turn's.
dtf_tf_turn_facts *dtf_tf_facts_of(const dtf_tf_turn *turn, dtf_output value);
bool dtf_tf_varies(const dtf_tf_turn *turn, dtf_output value);

// NULL unless the value is a probe.
dtf_tf_carried *dtf_tf_probed(const dtf_tf_turn *turn, dtf_output value);

// Whether it is 0 in the first turn, 1 in the second, and so on.
bool dtf_tf_is_turn_number(const dtf_tf_turn *turn, dtf_output value);

// The two ways to see a Select of whole rows: with its second input as `stepped`, or with its third. False for any
// other value.
bool dtf_tf_as_masked(dtf_output value, bool inverted, dtf_tf_masked *masked);
bool dtf_tf_masks_match(dtf_tf_row_mask a, dtf_tf_row_mask b);

// If rows step while the turn's number is below their length, those lengths; else "none".
dtf_output dtf_tf_lengths_of(const dtf_tf_turn *turn, dtf_tf_row_mask mask);

// --- For patterns

// Without the Identity nodes around it, of which each composite leaves one.
dtf_output dtf_tf_bare(dtf_output value);

// That input of the node, bare; or "none" if the node has another op.
dtf_output dtf_tf_operand(dtf_output value, const char *op, int input);

// Whether it is fixed, and that number throughout.
bool dtf_tf_is_filled(const dtf_tf_turn *turn, dtf_output value, double number);

bool dtf_tf_have_same_shape(dtf_builder *builder, dtf_output a, dtf_output b);
