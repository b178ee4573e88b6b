// The nodes that change variables. They are listed first and made last, once it is known what they must wait for.
#pragma once

#include "lower/slice.h"

typedef struct {
    const dtf_update *update;
    int part, task;
    int64_t offset;     // the element of the part at which a dense gradient starts
    dtf_outputs state;  // the part and its slots
    dtf_outputs values; // terms of a sum, or ids and rows
} dtf_write;

typedef struct {
    DTF_VEC(dtf_write) list;
    dtf_output scale; // from clipping by the global norm, or "none"
} dtf_writes;

// Takes over `values`: the terms or pairs in the order of their slices, or nothing if the update takes none.
void dtf_writes_add(dtf_emitter *emitter, dtf_writes *writes, const dtf_update *update, int part, int64_t offset,
                    dtf_outputs values);

// Appends what a slice has for one part: its share of a dense tensor, still where it was made, or ids and rows.
void dtf_slice_for_part(dtf_emitter *emitter, const dtf_slice *slice, const dtf_update *update, int part,
                        dtf_outputs *values);

// Such a value as it reaches `task`.
dtf_output dtf_value_over_wire(dtf_emitter *emitter, const dtf_update *update, dtf_output value, int task);

// Sets the scale, on this task, if the job clips by the global norm.
void dtf_writes_clip(dtf_emitter *emitter, dtf_writes *writes, int task);

// Adds the inputs of a task's writes, apart from the scale.
void dtf_writes_inputs(const dtf_writes *writes, int task, dtf_nodes *after);

// Makes a task's writes, after `gate`, and adds them to `made`.
void dtf_writes_emit(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_node *gate, dtf_nodes *made);

// A task's writes as one atomic step, once `after` and their inputs are there. Returns the Advance that follows them.
// It adds to `after`.
dtf_node *dtf_writes_commit_on(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_nodes *after);

// The same on all tasks with variables, none of which starts before all are ready and `report` is made. Adds each
// task's Advance to `advances`.
void dtf_writes_commit(dtf_emitter *emitter, dtf_writes *writes, dtf_node *report, dtf_nodes *advances);

void dtf_writes_free(dtf_writes *writes);
