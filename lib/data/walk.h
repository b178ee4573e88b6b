// The files below a folder that may be data. Internal to this module.
#pragma once

#include <sys/stat.h>

#include "base/status.h"

enum { DTF_MAX_FOLDER_DEPTH = 32, DTF_MAX_FOLDER_ENTRIES = 1 << 24 };

typedef dtf_status dtf_walk_fn(void *context, const char *path, const struct stat *info);

// In no set order, following links. Names that start with . or _ are passed over, as Spark and Hadoop do, except for
// a partition (_day=3) and for images, which cameras name _DSC0001.JPG. Each path is `folder`, a slash and the rest.
DTF_MUST_USE dtf_status dtf_walk_folder(const char *folder, dtf_walk_fn *visit, void *context);
