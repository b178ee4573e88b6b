#include "base/path.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/text.h"

enum { MOST_LINKS = 40 }; // as in the kernel

static char *resolve(const char *path, int *links_left) {
    char *resolved = realpath(path, NULL);
    if (resolved)
        return resolved;
    DTF_AUTO_FREE char *head = dtf_strdup(path), *tail = dtf_strdup(path);
    const char *parent = dirname(head), *name = basename(tail);
    if (strcmp(parent, path) == 0 || strlen(path) >= PATH_MAX) // the working folder is gone, or this names no file
        return dtf_strdup(path);
    DTF_AUTO_FREE char *folder = resolve(parent, links_left);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return dtf_strdup(name[1] ? dirname(folder) : folder);
    const char *prefix = strcmp(folder, "/") == 0 ? "" : folder;
    DTF_AUTO_FREE char *joined = dtf_format("%s/%s", prefix, name);
    DTF_AUTO_FREE char *target = DTF_NEW_ARRAY(char, PATH_MAX);
    if (*links_left <= 0 || readlink(joined, target, PATH_MAX - 1) < 0)
        return dtf_strdup(joined);
    --*links_left;
    DTF_AUTO_FREE char *next = target[0] == '/' ? dtf_strdup(target) : dtf_format("%s/%s", prefix, target);
    return resolve(next, links_left);
}

char *dtf_path_resolve(const char *path) {
    return resolve(path, &(int){MOST_LINKS});
}

bool dtf_same_file(const char *a, const char *b) {
    struct stat of_a, of_b;
    if (stat(a, &of_a) == 0 && stat(b, &of_b) == 0)
        return of_a.st_dev == of_b.st_dev && of_a.st_ino == of_b.st_ino;
    DTF_AUTO_FREE char *left = dtf_path_resolve(a), *right = dtf_path_resolve(b);
    char *left_name = strrchr(left, '/'), *right_name = strrchr(right, '/');
    if (strcmp(left, right) == 0)
        return true;
    if (!left_name || !right_name || strcmp(left_name, right_name) != 0)
        return false;
    return dtf_same_file(dirname(left), dirname(right)); // one folder may be mounted in two places
}

bool dtf_path_is_within(const char *path, const char *folder) {
    DTF_AUTO_FREE char *above = dtf_path_resolve(path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        if (dtf_same_file(*above ? above : "/", folder))
            return true;
    }
    return false;
}
