// For the split pass: which of a node's cut inputs its split rule is to follow.
#pragma once

#include "transform/layouts.h"

typedef struct {
    dtf_cut cut;
    dtf_cut_runs *input_runs, *output_runs;
    dtf_arena arena;
} dtf_chosen_cut;

// The one for which the least has to travel. False if the rule follows none. `chosen` starts zeroed.
bool dtf_choose_cut(const dtf_split_request *request, const dtf_node *node, const dtf_inference *whole,
                    dtf_laid_out *const *inputs, dtf_chosen_cut *chosen);

void dtf_chosen_cut_free(dtf_chosen_cut *chosen);
