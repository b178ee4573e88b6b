// From a graph file and a cluster to a program, in two steps, since the sizes come from the data in between.
#pragma once

#include "lower/compiler.h"

// Differentiates, prunes and places, and says which tasks must open which data. The caller then sets the `examples` of
// each split that is read, and its columns' `shape`.
// DTF_UNAVAILABLE, here and in lowering, if the run cannot do without an absent task; and otherwise DTF_INVALID.
DTF_MUST_USE dtf_status dtf_compile(json_t *document, const dtf_topology *topology, const dtf_compile_request *request,
                                    dtf_program **program);

// Splits the graph, and writes the routines.
DTF_MUST_USE dtf_status dtf_lower(dtf_program *program);

// Both, only to look at: with the sizes that the graph file gives away, and others made up, with a warning.
DTF_MUST_USE dtf_status dtf_compile_without_data(json_t *document, const dtf_topology *topology,
                                                 const dtf_compile_request *request, dtf_program **program);

void dtf_program_free(dtf_program *program);
