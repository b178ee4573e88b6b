// Lookups and bags in a variable that lies in parts: only a slice's distinct rows travel, and so do their gradients.
#pragma once

#include "lower/emit.h"

// Completes such a node at `site`. It may change `def`'s op, and replaces `inputs`, which lack the table.
void dtf_lower_lookup(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site, dtf_node_def *def,
                      dtf_outputs *inputs);

// From a RowGradient's inputs, ids and rows for each part; the emitter owns them. Each id is `share` of a sighting,
// which is less than 1 where other slices have the same ids.
const dtf_output *dtf_emit_row_gradient(dtf_emitter *emitter, const dtf_placed_variable *table, dtf_site site,
                                        const dtf_outputs *inputs, double share);

// The attributes that make a dtf_admission, for this Table in the routine at hand.
json_t *dtf_admission_attrs(const dtf_emitter *emitter, const dtf_placed_variable *table);
