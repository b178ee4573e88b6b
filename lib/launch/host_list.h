// Slurm's compact lists.
#pragma once

#include "base/memory.h"

typedef DTF_VEC(char *) dtf_host_list;

// Expands "n[009-011],r[1-2]b[1,3-4]" in Slurm's order, keeping leading zeros. The names are the arena's; free() the
// items, even after a failure.
DTF_MUST_USE dtf_status dtf_host_list_expand(const char *text, dtf_arena *arena, dtf_host_list *hosts);

typedef DTF_VEC(int) dtf_count_list;

// Expands "2(x3),1" to 2, 2, 2, 1. The items are freed in the same way.
DTF_MUST_USE dtf_status dtf_count_list_expand(const char *text, dtf_count_list *counts);
