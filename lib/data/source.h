// One SOURCE of a graph file's `data` section: a path, a list of paths, or an object with `path` and options.
#pragma once

#include <jansson.h>

#include "base/status.h"

// Checks all that can be checked without opening a file.
DTF_MUST_USE dtf_status dtf_source_check(json_t *source);

// A new source with the same options and another path, which may be a glob.
json_t *dtf_source_with_path(json_t *source, const char *path);
