// --init-rename: the names that a file's tensors have for the graph.
#pragma once

#include "base/memory.h"

// Each rule is "FROM=TO", and a name is changed by the one with the longest FROM that it starts with. Refuses a rule
// that changes no name, and names that come out the same. `renamed` gets `count` names, which lie in the arena.
DTF_MUST_USE dtf_status dtf_rename_all(const char *const *rules, size_t rule_count, const char *const *names,
                                       size_t count, dtf_arena *arena, const char **renamed);
