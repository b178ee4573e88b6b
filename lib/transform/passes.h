// When and where the nodes of a slice's graph run.
//
// A worker with several slices goes through them in a loop, a pass. A collective that the slices themselves need ends
// one pass, and what depends on it is in a later one. Collectives of the data alone, such as a mask's count, come
// before all that reads a variable, so that the usual loss takes one short pass and one full one. What a pass needs of
// an earlier one is computed again, so that memory does not grow with the slices; training keeps it instead where that
// would more than double the work.
#pragma once

#include "transform/split.h"

typedef enum __attribute__((packed)) {
    DTF_SCOPE_NONE,   // nothing needs it
    DTF_SCOPE_SLICE,  // in each slice
    DTF_SCOPE_SHARED, // whole, on each worker, since slices read it
    DTF_SCOPE_SOLO,   // whole, on one worker
    DTF_SCOPE_TAIL,   // likewise, and after a collective, so that it may as well be where the result is reported
} dtf_scope;

typedef struct {
    dtf_node *node;
    int pass; // from 1, for a node of a slice in a loop; else 0
} dtf_turn;

typedef struct {
    DTF_VEC(dtf_turn) turns; // a node that is computed again comes again
    dtf_scope *scopes;       // by node id
    int pass_count;
    bool keeps; // values from pass to pass
} dtf_timetable;

typedef struct {
    bool divided, looped;
    bool may_keep;
} dtf_pass_request;

// `out` must be freed even after a failure.
DTF_MUST_USE dtf_status dtf_plan_passes(const dtf_slice_graph *sliced, const dtf_split_roots *roots,
                                        dtf_pass_request request, dtf_timetable *out);
void dtf_timetable_free(dtf_timetable *timetable);
