// The data that a routine reads: its columns, the values and sizes that they can have, and who reads them.
#pragma once

#include "lower/compiler.h"

// Chooses the split, and fills it in.
DTF_MUST_USE dtf_status dtf_plan_columns(dtf_compiler *compiler, const dtf_selection *selection, dtf_action action,
                                         dtf_split *split);

// The task that reads a placeholder for a worker's replica.
int dtf_reader_of(const dtf_compiler *compiler, const dtf_node *placeholder, const dtf_placed_worker *worker);

// Once the data is open: equal names must have equal sizes.
DTF_MUST_USE dtf_status dtf_check_named_sizes(const dtf_program *program, dtf_split split);

// Adds the named sizes, if there are any, to an error about shapes.
DTF_MUST_USE dtf_status dtf_with_named_sizes(dtf_status status, const dtf_compiler *compiler, dtf_split split);

// In place of opening the data. False if the graph file gave all the sizes away, so that none is `assumed`.
bool dtf_guess_sizes(dtf_program *program, int assumed);
