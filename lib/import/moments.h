// Finds a batch's means and variances in what has been read from a model file, with the normalizations by them and the
// variables that keep their moving averages.
#pragma once

#include "import/format.h"
#include "import/modes.h"

enum { DTF_MEAN, DTF_VARIANCE };

// Of one tensor, over the batch and perhaps more axes.
typedef struct {
    size_t index;
    unsigned reduced; // bits of those axes
    int64_t channels; // elements of each
    int axis;         // the one that has them all; or -1 if no BatchNorm can stand in
    bool normalizes;  // something takes the variance's root

    dtf_node *averages[2]; // or NULL
    bool is_frozen, is_ambiguous;
} dtf_moments;

static inline bool dtf_has_moving_averages(const dtf_moments *moments) {
    return moments->normalizes && moments->averages[DTF_MEAN] && moments->averages[DTF_VARIANCE] &&
           !moments->is_ambiguous;
}

// In training, a node that is (x - mean) / sqrt(variance + epsilon) * scale + offset.
typedef struct {
    dtf_moments *moments;
    dtf_output x, scale, offset; // the last two may be "none"
    double epsilon;
} dtf_normalization;

// What a node is.
typedef struct {
    dtf_moments *moments; // one of which, by `which`; or NULL
    int which;
    const dtf_normalization *norm; // or NULL
    bool is_average;               // of a variable: its new value is a mix of its old one and a moment
} dtf_moment_role;

typedef struct {
    dtf_moment_role *roles; // by node id
    size_t count;           // of moments
    dtf_arena arena;
} dtf_found_moments;

dtf_found_moments dtf_find_moments(dtf_knowledge *knowledge, const dtf_updates *updates);
void dtf_found_moments_free(dtf_found_moments *found);
