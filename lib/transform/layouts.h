// For the split pass: each logical value as the slices have it, and the ways from one layout to another.
#pragma once

#include "ir/builder.h"
#include "transform/slice_graph.h"

typedef struct {
    const dtf_spec *spec; // for the whole batch
    int layout;           // an axis, or DTF_WHOLE, DTF_PARTIAL or DTF_PRIVATE
    int64_t runs;         // along that axis (dtf_cut)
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

// A source whose value differs from slice to slice.
dtf_output dtf_slicer_source(dtf_slicer *slicer, const char *op, json_t *attrs);

static inline bool dtf_is_laid_out(const dtf_laid_out *value, int layout, int64_t runs) {
    return layout == value->layout && (layout < 0 || runs == value->runs);
}

// `layout` may be DTF_PRIVATE for the value as it is.
dtf_output dtf_lay_out(dtf_slicer *slicer, dtf_laid_out *value, int layout, int64_t runs);

// The same for a reader of its shape alone, for which nothing travels.
dtf_output dtf_lay_out_shape(dtf_slicer *slicer, const dtf_laid_out *value, int layout);

// A whole node that comes after this one has run in every slice.
dtf_node *dtf_after_all_slices(dtf_slicer *slicer, dtf_node *node);
