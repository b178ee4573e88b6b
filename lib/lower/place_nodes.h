// What a placement means for each node.
#pragma once

#include "lower/placement.h"

// NULL for a node that is no variable.
const dtf_placed_variable *dtf_placement_variable(const dtf_placement *placement, const dtf_node *node);

// Where a node of the job's graph, or one made for such a node, runs in the replica or tower whose default device is
// `replica_device`. A variable, and a node that goes with it, is where its first part is, or that worker's copy if it
// is mirrored. Placeholders, strings and ops that only a CPU has stay off GPUs.
int dtf_placement_device(const dtf_placement *placement, const dtf_node *node, int replica_device);

// Whether that is on the replica's own task, whichever that is.
bool dtf_placement_follows_replica(const dtf_placement *placement, const dtf_node *node);

// A few words on why. The placement owns them.
const char *dtf_placement_why(const dtf_placement *placement, const dtf_node *node);
