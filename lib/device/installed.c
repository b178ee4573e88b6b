#include "device/installed.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

#define PLUGINS "../lib/dtf/"

// Without /proc there is still the path that was given to exec, and no program changes its working folder.
static char *own_path(void) {
    char *path = realpath("/proc/self/exe", NULL);
    const char *started_as = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    return path || !started_as ? path : realpath(started_as, NULL);
}

dtf_status dtf_installed_path(const char *relative, char **path) {
    DTF_AUTO_FREE char *program = own_path();
    if (!program)
        return dtf_fail_errno(DTF_FAILED, "cannot find the running program's folder");
    *strrchr(program, '/') = '\0';
    *path = dtf_format("%s%s%s", program, *relative ? "/" : "", relative);
    return DTF_OK;
}

dtf_status dtf_open_plugin(const char *name, int flags, void **library) {
    DTF_AUTO_FREE char *relative = dtf_format(PLUGINS "%s", name);
    DTF_AUTO_FREE char *path = NULL;
    DTF_TRY(dtf_installed_path(relative, &path));
    if (access(path, F_OK) != 0)
        return dtf_fail_errno(DTF_NOT_FOUND, "%s", path);
    *library = dlopen(path, flags);
    return *library ? DTF_OK : dtf_fail(DTF_FAILED, "cannot load %s: %s", path, dlerror());
}
