#include <limits.h>
#include <string.h>

#include "base/cgroup.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

// The input is the two files, with a '|' between them.
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    DTF_AUTO_FREE char *text = memcpy(dtf_calloc(length + 1, 1), bytes, length);
    char *mounts = text;
    const char *groups = strsep(&mounts, "|");
    DTF_CLEANUP(dtf_cgroups_free) dtf_cgroups found = dtf_cgroups_parse("cpu", groups, mounts ? mounts : "");
    DTF_EACH (folder, &found.folders)
        if (strlen(*folder) >= PATH_MAX || found.folders.count > DTF_CGROUP_MOST_FOLDERS)
            abort();
    return 0;
}
