// Less work for the same bits, in a task's own expanded routine. Placements show the graph as it was before.
#pragma once

#include "protocol/routine.h"

// A repeated expression is computed once.
void dtf_merge_repeats(dtf_routine *routine);

// For these passes: readers turn to each node's stand-in, which is itself if it is kept, and the others are dropped.
void dtf_apply_stand_ins(dtf_routine *routine, dtf_node *const *stand_ins);
