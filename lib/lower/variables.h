// How nodes reach variables that lie in parts on other tasks: to read them, or to assign to them.
#pragma once

#include "lower/emit.h"

// Where a part is stored. A role chooses among mirrors, and without one it is the first.
dtf_site dtf_part_site(const dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role);

// The stored tensors themselves: output 0 is the part, and the others are its slots and then its average.
dtf_output dtf_read_part(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role);

// Evaluation and prediction use the moving average.
bool dtf_reads_average(const dtf_emitter *emitter, const dtf_placed_variable *variable);

// The part, or that average of it.
dtf_output dtf_read_for_use(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role);

// Its value for a reader at `site`: as `assignment` left it, or if that is NULL as the step found it.
dtf_output dtf_read_whole(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment,
                          dtf_site site);

// Carries out an Assign or AssignAdd of the slice's graph on each part or mirror.
void dtf_assign(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment, dtf_output value,
                const dtf_nodes *after);

// Adds the nodes that running after an assignment means waiting for.
void dtf_wait_for_assignment(dtf_emitter *emitter, const dtf_placed_variable *variable, const dtf_node *assignment,
                             int role, dtf_nodes *after);

// In lockstep training, assignments to a run's own variables work on a copy, so that a step can be repeated until it
// is committed. This is the value to write then, or "none" where assignments took effect at once.
dtf_output dtf_staged_value(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, int role);

// Where a part starts in the whole variable, in bytes.
int64_t dtf_part_offset(const dtf_placed_variable *variable, int part);
