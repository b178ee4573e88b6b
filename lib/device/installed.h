// Finds dtf's other files from where the running program lies, so that a build folder, an install and a bundle all work
// wherever they are moved. The programs share one folder, and plug-ins are in ../lib/dtf from it.
#pragma once

#include "base/status.h"

// The path, to free(), of `relative` from the folder of the program itself, not of a link to it. It need not exist.
DTF_MUST_USE dtf_status dtf_installed_path(const char *relative, char **path);

// dlopen of the plug-in `name` ("mpi.so"). The error is DTF_NOT_FOUND if it is not there, and DTF_FAILED if it cannot
// be loaded, as when a library that it needs is missing. Both give its path.
DTF_MUST_USE dtf_status dtf_open_plugin(const char *name, int flags, void **library);
