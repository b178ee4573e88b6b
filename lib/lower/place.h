// Makes a placement.
#pragma once

#include "lower/placement.h"

// Run it after differentiation. A constraint that cannot be met is DTF_INVALID, unless the node is not needed and is no
// variable, or allow_soft_placement is set.
DTF_MUST_USE dtf_status dtf_place(const dtf_job *job, const dtf_topology *topology, const dtf_place_request *request,
                                  dtf_placement *out);

// Also safe on a zeroed one, and after a failure.
void dtf_placement_free(dtf_placement *placement);
