// How a lane reaches variables that lie in parts on other tasks: whole, by rows, or to assign to them.
// `worker` is a place in the placement's workers, and chooses among mirrors.
#pragma once

#include "lower/emit.h"

// The stored tensor itself. `slot` is "" for the variable.
dtf_output dtf_read_part(dtf_emitter *emitter, const dtf_placed_variable *variable, int part, const char *slot);

// A Variable node's value for a reader on `device`: as `assignment` left it, or if that is NULL as the step found it.
dtf_output dtf_read_whole(dtf_emitter *emitter, const dtf_node *node, const dtf_node *assignment, int worker,
                          int device);

// The ShardIds of a lookup in this table.
dtf_output dtf_shard_ids(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_output ids, int device);

// Completes a lookup, on `device`, in the Variable `node`: sets its op, and replaces `inputs`, which hold the ids.
void dtf_lower_lookup(dtf_emitter *emitter, const dtf_node *node, int worker, int device, dtf_node_def *def,
                      dtf_outputs *inputs);

// Carries out an Assign or AssignAdd of the job's graph on each part or mirror.
void dtf_assign(dtf_emitter *emitter, const dtf_node *assignment, dtf_output value, const dtf_nodes *after);

// Adds the nodes that running after an assignment means waiting for.
void dtf_wait_for_assignment(dtf_emitter *emitter, const dtf_node *assignment, int worker, dtf_nodes *after);

// In lockstep training, assignments to a run's own variables work on a copy, so that a step can be repeated until it
// is committed. This is the value to write then, or "none" where assignments took effect at once.
dtf_output dtf_staged_value(dtf_emitter *emitter, const dtf_placed_variable *variable, int part);

// The share of a whole value that belongs to a part.
dtf_output dtf_cut_for_part(dtf_emitter *emitter, dtf_output whole, const dtf_placed_variable *variable, int part);
