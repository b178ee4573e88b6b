// Emits a slice's graph for the roles at hand: a tower on each of a worker's devices, and what is whole only once.
#pragma once

#include "lower/emit.h"
#include "transform/passes.h"

// One copy of the slice's nodes, with one default device.
typedef struct {
    dtf_site site;
    int device;                       // the topology's, on the role's first worker
    dtf_output *copies;               // by the id in the slice's graph: output 0 of its latest copy
    const dtf_output **row_gradients; // likewise, of a RowGradient: ids and rows for each part of its table
} dtf_tower;

typedef struct {
    dtf_emitter *emitter;
    const dtf_slice_graph *sliced;
    const dtf_timetable *timetable;
    dtf_tower **of_role; // by role, and then by tower
    dtf_tower solo;
} dtf_towers;

// The emitter owns what it returns.
dtf_towers dtf_emit_towers(dtf_emitter *emitter, const dtf_slice_graph *sliced, const dtf_timetable *timetable);

// Where a node of the slice's graph runs in a tower, outside any loop.
dtf_site dtf_tower_site(const dtf_towers *towers, const dtf_tower *tower, const dtf_node *node);

// A value of the slice's graph, for a reader at `site`.
dtf_output dtf_tower_value(const dtf_towers *towers, const dtf_tower *tower, dtf_output value, dtf_site site);

// The value in this loop, if it is of an earlier one: each slice's is held until then.
dtf_output dtf_recall(dtf_emitter *emitter, dtf_output value, int loop);

// A root, where it was made.
dtf_output dtf_tower_root(const dtf_towers *towers, const dtf_tower *tower, dtf_output root);

// Whether a role's values have to be joined with other slices' before anything else can use them.
bool dtf_needs_collective(const dtf_emitter *emitter);

// A collective at `site`, of one value for each role at hand, or two for MergeSliceRows. Takes over `attrs`.
dtf_output dtf_emit_collective(dtf_emitter *emitter, dtf_site site, const char *op, json_t *attrs,
                               const dtf_outputs *values, const char *why);

// The reason for the sum of a variable's gradient.
extern const char dtf_gradient_reason[];
