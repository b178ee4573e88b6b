#include "base/machine.h"

#include <ctype.h>
#include <string.h>
#include <sys/resource.h>

#include "base/file.h"
#include "base/memory.h"

// The number after `label` in a small file, or -1.
static int64_t number_in(const char *path, const char *label) {
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_status_free(dtf_read_file(path, 1 << 20, &text));
    const char *at = strstr(dtf_text_get(&text), label);
    if (!at)
        return -1;
    at += strlen(label);
    at += strspn(at, " \t");
    return isdigit((unsigned char)*at) ? strtoll(at, NULL, 10) : -1;
}

static void limit_to(dtf_memory_size *size, int64_t limit, int64_t used) {
    if (limit < 0)
        return;
    size->total = DTF_MIN(size->total, limit);
    size->available = DTF_MIN(size->available, DTF_MAX(limit - DTF_MAX(used, 0), 0));
}

// Where a version of cgroups keeps things. Cached files give way, so only anonymous memory counts as used.
typedef struct {
    const char *line_start, *root, *limit_file, *anonymous_label;
} cgroup_layout;

static const cgroup_layout layouts[] = {
    {"0::", "/sys/fs/cgroup", "memory.max", "anon "},
    {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss "},
};

// A limit may stand on the process's group or on any above it.
static void limit_by_cgroups(dtf_memory_size *size, const cgroup_layout *layout) {
    DTF_AUTO_FREE dtf_text groups = {0};
    dtf_status_free(dtf_read_file("/proc/self/cgroup", 1 << 20, &groups));
    const char *line = strstr(dtf_text_get(&groups), layout->line_start);
    if (!line)
        return;
    line += strlen(layout->line_start);
    DTF_AUTO_FREE char *group = dtf_format("%.*s/", (int)strcspn(line, "\n"), line);
    for (char *slash; (slash = strrchr(group, '/'));) {
        *slash = '\0';
        DTF_AUTO_FREE char *limit = dtf_format("%s%s/%s", layout->root, group, layout->limit_file);
        DTF_AUTO_FREE char *use = dtf_format("%s%s/memory.stat", layout->root, group);
        limit_to(size, number_in(limit, ""), number_in(use, layout->anonymous_label));
    }
}

dtf_memory_size dtf_machine_memory(void) {
    enum { KIBIBYTE = 1024 };
    dtf_memory_size size = {INT64_MAX, INT64_MAX};
    int64_t total = number_in("/proc/meminfo", "MemTotal:"), available = number_in("/proc/meminfo", "MemAvailable:");
    if (total >= 0 && available >= 0)
        limit_to(&size, total * KIBIBYTE, (total - available) * KIBIBYTE);
    for (size_t i = 0; i < DTF_COUNT(layouts); i++)
        limit_by_cgroups(&size, &layouts[i]);
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < INT64_MAX)
        limit_to(&size, (int64_t)space.rlim_cur, number_in("/proc/self/status", "VmSize:") * KIBIBYTE);
    return size;
}
