#include "base/cgroup.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"

#define USUAL_MOUNT "/sys/fs/cgroup"

enum { MOST_FILE_BYTES = 16 << 20 };

static bool lists(const char *list, const char *word) {
    size_t length = strlen(word);
    for (const char *at = list; (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ',') && (!at[length] || at[length] == ','))
            return true;
    return false;
}

// mountinfo writes a space as \040.
static char *unescape(char *path) {
    char *to = path;
    for (const char *from = path; *from; to++) {
        if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 4;
        } else {
            *to = *from++;
        }
    }
    *to = '\0';
    return path;
}

static void add_folder(dtf_cgroups *found, const char *mount, const char *group, size_t length) {
    DTF_AUTO_FREE char *folder = dtf_format("%s%.*s", mount, (int)length, group);
    DTF_EACH (known, &found->folders)
        if (strcmp(*known, folder) == 0)
            return;
    DTF_PUSH(&found->folders, dtf_arena_strdup(&found->arena, folder));
}

// `group` is a path from the mount's top.
static void add_path(dtf_cgroups *found, const char *mount, const char *group) {
    if (strlen(mount) + strlen(group) >= PATH_MAX || strncmp(group, "/..", 3) == 0) // outside the process's namespace
        return;
    for (size_t length = 0; found->folders.count < DTF_CGROUP_MOST_FOLDERS; length += strcspn(group + length, "/")) {
        add_folder(found, mount, group, length);
        length += strspn(group + length, "/");
        if (!group[length])
            return;
    }
}

// "33 32 0:30 ROOT MOUNT rw [TAG...] - TYPE SOURCE OPTIONS". In a container, ROOT may be the container's own group.
// The controller is NULL for version 2.
static void add_if_mounted(dtf_cgroups *found, char *line, const char *controller, const char *group) {
    char *tail = strstr(line, " - ");
    if (!tail)
        return;
    *tail = '\0';
    tail += strlen(" - ");
    for (int skipped = 0; skipped < 3; skipped++)
        strsep(&line, " ");
    char *root = strsep(&line, " "), *mount = strsep(&line, " ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    if (!mount || !tail || strcmp(type, controller ? "cgroup" : "cgroup2") != 0 ||
        (controller && !lists(tail, controller)))
        return;
    size_t length = strcmp(unescape(root), "/") == 0 ? 0 : strlen(root);
    if (strncmp(group, root, length) == 0 && (!group[length] || group[length] == '/'))
        add_path(found, unescape(mount), group + length);
}

// The usual place counts too, since a sandbox may show groups there that its table of mounts does not explain.
static void add_hierarchy(dtf_cgroups *found, const char *controller, const char *group, const char *mounts) {
    DTF_AUTO_FREE char *usual = controller ? dtf_path_join(USUAL_MOUNT, controller) : dtf_strdup(USUAL_MOUNT);
    add_path(found, usual, group);
    DTF_AUTO_FREE char *lines = dtf_strdup(mounts);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));)
        add_if_mounted(found, line, controller, group);
}

// A line is "4:cpu,cpuacct:GROUP" in version 1, and "0::GROUP" in version 2.
dtf_cgroups dtf_cgroups_parse(const char *controller, const char *groups, const char *mounts) {
    const char *group_in_1 = "/", *group_in_2 = "/";
    DTF_AUTO_FREE char *lines = dtf_strdup(groups);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            group_in_2 = line;
        else if (line && lists(controllers, controller))
            group_in_1 = line;
    }
    dtf_cgroups found = {0};
    add_hierarchy(&found, controller, group_in_1, mounts);
    add_hierarchy(&found, NULL, group_in_2, mounts);
    return found;
}

dtf_cgroups dtf_cgroups_find(const char *controller) {
    DTF_AUTO_FREE dtf_text groups = {0}, mounts = {0};
    dtf_status_free(dtf_read_file("/proc/self/cgroup", MOST_FILE_BYTES, &groups));
    dtf_status_free(dtf_read_file("/proc/self/mountinfo", MOST_FILE_BYTES, &mounts));
    return dtf_cgroups_parse(controller, dtf_text_get(&groups), dtf_text_get(&mounts));
}

void dtf_cgroups_free(dtf_cgroups *cgroups) {
    free(cgroups->folders.items);
    dtf_arena_free(&cgroups->arena);
    *cgroups = (dtf_cgroups){0};
}
