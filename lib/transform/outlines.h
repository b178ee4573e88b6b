// For the split pass: gives each value whose shape varies an outline (ops/outline.h). Most are never read, or run.
#pragma once

#include "transform/layouts.h"

// It starts zeroed.
typedef struct {
    dtf_int_map by_shape; // values of one exact shape share an outline
    dtf_arena arena;
} dtf_outlines;

// `whole` has the node's specs at their bounds.
void dtf_outline_node(dtf_outlines *outlines, dtf_slicer *slicer, const dtf_node *node, const dtf_inference *whole,
                      dtf_laid_out *const *inputs, dtf_laid_out *outputs);

void dtf_outlines_free(dtf_outlines *outlines);
