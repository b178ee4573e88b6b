// Which file a path means, whether or not that exists yet.
#pragma once

#include <stdbool.h>

#include "base/status.h"

// Like realpath -m: absolute and without links, even where its end does not exist. Freed with free().
DTF_NEVER_NULL char *dtf_path_resolve(const char *path);

// Whether both lead to one file, by any links or mounts, or would once it is made.
bool dtf_same_file(const char *a, const char *b);

// Whether the path lies in the folder, at any depth.
bool dtf_path_is_within(const char *path, const char *folder);
