// The updates of a run's models, on their way into `_imported`.
#pragma once

#include "import/format.h"
#include "import/listing.h"

// Appends their values, under names that `names` does not have. They then go through import/tidy.h and
// import/listing.h with the others.
void dtf_name_update_values(const dtf_updates *updates, dtf_arena *arena, dtf_outputs *values, dtf_names *names);

// Adds the nodes that assign those values to `nodes`, and gives the list that front/parse.c reads.
json_t *dtf_list_updates(const dtf_updates *updates, json_t *nodes);
