#include "base/cache_folder.h"

#include "base/file.h"
#include "base/memory.h"

static char *within(const char *variable, const char *name) {
    const char *folder = getenv(variable);
    return !folder || !*folder ? NULL : name ? dtf_path_join(folder, name) : dtf_strdup(folder);
}

char *dtf_cache_folder(const char *given) {
    char *folder = given ? dtf_strdup(given) : within("DTF_CACHE_DIR", NULL);
    if (!folder)
        folder = within("XDG_CACHE_HOME", "dtf");
    return folder ? folder : within("HOME", ".cache/dtf");
}
