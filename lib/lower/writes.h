// The nodes that change variables. They are listed first and made last, once it is known what they must wait for.
#pragma once

#include "lower/delivery.h"

typedef struct {
    const dtf_change *change;
    dtf_site site;
    int64_t offset;     // the element of the part at which a dense gradient starts
    dtf_output state;   // the part, with its slots as further outputs
    dtf_outputs values; // terms of a sum, or ids and rows
    bool by_rows;       // the latter
    dtf_node *reserved; // for a Table: it has the memory for the step
} dtf_write;

typedef struct {
    DTF_VEC(dtf_write) list;
    dtf_output scale; // from clipping by the global norm, or "none"
} dtf_writes;

// `values` are terms or pairs in the order of their slices. `role` chooses among mirrors.
void dtf_writes_add(dtf_emitter *emitter, dtf_writes *writes, const dtf_delivery *to, int role, int64_t offset,
                    const dtf_output *values, size_t count);

// The same with the delivery's own values.
void dtf_writes_add_delivered(dtf_emitter *emitter, dtf_writes *writes, const dtf_delivery *delivery, int role);

// Sets the scale, on the task of this site, if the job clips by the global norm.
void dtf_writes_clip(dtf_emitter *emitter, dtf_writes *writes, dtf_site site);

// Makes the writes on a task, or on DTF_OWN_TASK, after `gate`, and adds them to `made`.
void dtf_writes_emit(dtf_emitter *emitter, const dtf_writes *writes, int task, dtf_node *gate, dtf_nodes *made);

// The writes on the task of `site` as one atomic step, once `after` and their inputs are there. Returns the Advance
// that follows them. It adds to `after`.
dtf_node *dtf_writes_commit_on(dtf_emitter *emitter, const dtf_writes *writes, dtf_site site, dtf_nodes *after);

// The same on all tasks with variables, none of which starts before all are ready and `report` is made. Adds each
// task's Advance to `advances`.
void dtf_writes_commit(dtf_emitter *emitter, dtf_writes *writes, dtf_node *report, dtf_nodes *advances);

void dtf_writes_free(dtf_writes *writes);
