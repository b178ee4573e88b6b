#include "base/machine.h"

#include <ctype.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#include "base/cgroup.h"
#include "base/file.h"

enum { MOST_FILE_BYTES = 1 << 20, MOST_CPUS = 8192 };

// The number after `label` in a small file, or -1.
static int64_t number_in(const char *folder, const char *name, const char *label) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, name);
    DTF_AUTO_FREE dtf_text text = {0};
    dtf_status_free(dtf_read_file(path, MOST_FILE_BYTES, &text));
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

// Cached files give way, so only anonymous memory counts as used.
static void limit_by_cgroup(dtf_memory_size *size, const char *folder) {
    int64_t limit = number_in(folder, "memory.max", "");
    if (limit >= 0) {
        limit_to(size, limit, number_in(folder, "memory.stat", "anon "));
    } else if ((limit = number_in(folder, "memory.limit_in_bytes", "")) >= 0) {
        int64_t used = number_in(folder, "memory.stat", "total_rss ");
        limit_to(size, limit, used);
        // Version 1 also tells of the groups that are above a container's view.
        limit_to(size, number_in(folder, "memory.stat", "hierarchical_memory_limit "), used);
    }
}

dtf_memory_size dtf_machine_memory(void) {
    enum { KIBIBYTE = 1024 };
    dtf_memory_size size = {INT64_MAX, INT64_MAX};
    int64_t total = number_in("/proc", "meminfo", "MemTotal:");
    int64_t available = number_in("/proc", "meminfo", "MemAvailable:");
    if (total >= 0 && available >= 0)
        limit_to(&size, total * KIBIBYTE, (total - available) * KIBIBYTE);
    DTF_CLEANUP(dtf_cgroups_free) dtf_cgroups cgroups = dtf_cgroups_find("memory");
    DTF_EACH (folder, &cgroups.folders)
        limit_by_cgroup(&size, *folder);
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur < INT64_MAX)
        limit_to(&size, (int64_t)space.rlim_cur, number_in("/proc/self", "status", "VmSize:") * KIBIBYTE);
    return size;
}

static int64_t cores_in(int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? dtf_ceil_div(quota, period) : INT_MAX;
}

// Version 2 has "QUOTA PERIOD" in one file. No quota is "max" there, and -1 in version 1.
static int64_t quota_of_cgroup(const char *folder) {
    int64_t quota = number_in(folder, "cpu.max", "");
    if (quota >= 0)
        return cores_in(quota, number_in(folder, "cpu.max", " "));
    return cores_in(number_in(folder, "cpu.cfs_quota_us", ""), number_in(folder, "cpu.cfs_period_us", ""));
}

dtf_cores dtf_machine_cores(void) {
    dtf_cores cores = {.bound = 1, .quota = INT_MAX};
    cpu_set_t allowed[MOST_CPUS / CPU_SETSIZE] = {0};
    if (sched_getaffinity(0, sizeof allowed, allowed) == 0)
        cores.bound = CPU_COUNT_S(sizeof allowed, allowed);
    cores.identity = dtf_hash_bytes(allowed, sizeof allowed);
    DTF_CLEANUP(dtf_cgroups_free) dtf_cgroups cgroups = dtf_cgroups_find("cpu");
    DTF_EACH (folder, &cgroups.folders) {
        int64_t quota = quota_of_cgroup(*folder);
        cores.quota = (int)DTF_MIN(cores.quota, quota);
    }
    return cores;
}
