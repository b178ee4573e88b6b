// Where the limits of this process's control groups are kept, in version 1 or 2. A limit may stand on the process's own
// group or on any above it.
#pragma once

#include "base/memory.h"

enum { DTF_CGROUP_MOST_FOLDERS = 1024 };

// Empty when zeroed.
typedef struct {
    DTF_VEC(const char *) folders; // some may not exist
    dtf_arena arena;
} dtf_cgroups;

// Those that may limit it by a controller, "cpu" or "memory". What cannot be read limits nothing.
dtf_cgroups dtf_cgroups_find(const char *controller);

// The same, from the texts of /proc/self/cgroup and /proc/self/mountinfo.
dtf_cgroups dtf_cgroups_parse(const char *controller, const char *groups, const char *mounts);

void dtf_cgroups_free(dtf_cgroups *cgroups);
