// For the split pass: each logical value as the slices have it, and the ways from one layout to another.
#pragma once

#include "ir/builder.h"
#include "transform/varying.h"

// Along a cut axis (dtf_cut). If lengths vary, so may the runs or each example's indexes in a run, but never both.
typedef struct {
    int64_t count;
    int64_t generic; // the count in generic shapes (transform/varying.h)
} dtf_cut_runs;

#define DTF_ONE_RUN ((dtf_cut_runs){1, 1})

static inline bool dtf_runs_vary(dtf_cut_runs runs) {
    return runs.count != runs.generic || dtf_generic_varies(runs.generic);
}

typedef struct {
    const dtf_spec *spec; // for the whole batch
    int layout;           // an axis, or DTF_WHOLE, DTF_PARTIAL or DTF_PRIVATE
    dtf_cut_runs runs;
    dtf_output outline; // if the spec is only a bound (ops/outline.h)
    dtf_output made;
    dtf_output whole; // once something has needed that
} dtf_laid_out;

typedef struct {
    const dtf_split_request *request;
    dtf_slice_graph *sliced;
    dtf_builder builder;
    const dtf_node *reader; // the logical node that is being split, or NULL for a root
    bool joined;            // a value of the slices has been made whole for it, or for an earlier reader of that value
} dtf_slicer;

// Gives a note to each node that has none yet. A node is per slice if it reads one that is, unless it is a collective.
dtf_slice_note *dtf_slicer_note(dtf_slicer *slicer, const dtf_node *node);

static inline bool dtf_is_laid_out(const dtf_laid_out *value, int layout, dtf_cut_runs runs) {
    return layout == value->layout &&
           (layout < 0 || (runs.count == value->runs.count && runs.generic == value->runs.generic));
}

// `layout` may be DTF_PRIVATE for the value as it is.
dtf_output dtf_lay_out(dtf_slicer *slicer, dtf_laid_out *value, int layout, dtf_cut_runs runs);

// The same for a reader of its shape alone, for which nothing travels.
dtf_output dtf_lay_out_shape(dtf_slicer *slicer, const dtf_laid_out *value, int layout);

// A whole node that comes after this one has run in every slice.
dtf_node *dtf_after_all_slices(dtf_slicer *slicer, dtf_node *node);
