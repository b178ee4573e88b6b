// The part of a job's graph that some outputs need outside training.
#pragma once

#include "export/outputs.h"

// A further input of the exported model.
typedef struct {
    const char *name;
    const dtf_node *node; // the first that gives it
} dtf_mask_input;

// Arrays go by node id.
typedef struct {
    bool *needed;
    double *known;             // a scalar's value, where constants and Training settle it; else NaN
    bool *assigned;            // variables, by an assignment that dtf would run for these outputs
    dtf_node ***views;         // NULL, or for each input that is such a variable the assignment whose result it gets
    dtf_mask_input *masks;     // of the placeholders that may be padded, where the outputs need that
    const int64_t *table_rows; // how many each Table has; NULL if none has any

    // For each named size, a placeholder that has it and whose values are needed; or NULL. What is read only for such
    // sizes is not needed itself, so a size that was taken from the labels does not make them an input.
    struct {
        dtf_node *placeholder;
        int axis;
    } sizes[DTF_MAX_DIM_NAMES + 1];
} dtf_needs;

dtf_needs dtf_needs_find(const dtf_job *job, const dtf_export_outputs *outputs, dtf_arena *arena);

// The input, or the assignment that stands for it.
dtf_output dtf_needs_input(const dtf_needs *needs, const dtf_node *node, int input);

// The input that a Select always takes, or 0.
int dtf_needs_branch(const dtf_needs *needs, const dtf_node *node);
