#include "data/files.h"

#include <glob.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "data/source.h"
#include "data/walk.h"

#define GLOB_MARKS "*?["

static dtf_status examine(const char *path, const struct stat *info, dtf_data_file *file) {
    if (!S_ISREG(info->st_mode))
        return dtf_invalid("%s is not a regular file; data is read by each task, so save it to one", path);
    int64_t facts[] = {info->st_size,         (int64_t)info->st_ino, info->st_mtim.tv_sec,
                       info->st_mtim.tv_nsec, info->st_ctim.tv_sec,  info->st_ctim.tv_nsec};
    file->bytes = info->st_size;
    file->changed = (double)info->st_ctim.tv_sec + 1e-9 * (double)info->st_ctim.tv_nsec;
    file->stamp = XXH3_64bits(facts, sizeof facts);
    return DTF_OK;
}

// One file or folder that a path names.
typedef struct {
    dtf_data_files *files;
    size_t base_length;
    size_t length; // of its own path
    uint64_t hash; // of that, resolved
} match;

static dtf_status add_file(void *context, const char *path, const struct stat *info) {
    const match *found = context;
    const char *below = path + found->length;
    dtf_data_file file = {.base_length = (uint32_t)found->base_length, .from_folder = below[0] != '\0'};
    DTF_TRY(examine(path, info, &file));
    file.identity = XXH3_64bits_withSeed(below, strlen(below), found->hash ^ file.stamp);
    file.path = dtf_strdup(path);
    DTF_PUSH(found->files, file);
    return DTF_OK;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const dtf_data_file *)a)->path, ((const dtf_data_file *)b)->path);
}

static size_t folder_length(const char *path, size_t length) {
    const char *slash = memrchr(path, '/', length);
    return slash ? (size_t)(slash - path) + 1 : 0;
}

// `base_length` is SIZE_MAX for a path that is no glob's match. It loses its last slashes.
static dtf_status add_match(dtf_data_files *files, char *path, size_t base_length) {
    struct stat info;
    if (stat(path, &info) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", path);
    DTF_AUTO_FREE char *resolved = realpath(path, NULL);
    const char *name = resolved ? resolved : path;
    match found = {files, base_length, strlen(path), XXH3_64bits(name, strlen(name))};
    if (!S_ISDIR(info.st_mode)) {
        found.base_length = DTF_MIN(base_length, folder_length(path, found.length));
        return add_file(&found, path, &info);
    }
    while (found.length && path[found.length - 1] == '/')
        path[--found.length] = '\0';
    found.base_length = DTF_MIN(base_length, found.length + 1);
    size_t first = files->count;
    DTF_TRY(dtf_walk_folder(path, add_file, &found));
    if (files->count > first)
        qsort(files->items + first, files->count - first, sizeof *files->items, by_path);
    return DTF_OK;
}

static dtf_status add_glob(dtf_data_files *files, const char *data_dir, const char *name, const char *path) {
    DTF_AUTO_FREE dtf_text literal_dir = {0};
    for (const char *c = data_dir; c && *c; c++)
        dtf_text_printf(&literal_dir, "%s%c", strchr(GLOB_MARKS "\\", *c) ? "\\" : "", *c);
    DTF_AUTO_FREE char *pattern = dtf_path_join(literal_dir.chars, name);
    DTF_CLEANUP(globfree) glob_t matches = {0};
    if (glob(pattern, GLOB_NOSORT, NULL, &matches) != 0)
        return dtf_invalid("no file matches %s", path);
    qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, by_bytes);
    size_t base_length = folder_length(path, strlen(path) - strlen(strpbrk(name, GLOB_MARKS)));
    for (size_t i = 0; i < matches.gl_pathc; i++)
        DTF_TRY(add_match(files, matches.gl_pathv[i], base_length));
    return DTF_OK;
}

static dtf_status add_matches(dtf_data_files *files, const char *data_dir, const char *name) {
    DTF_AUTO_FREE char *path = dtf_path_join(data_dir, name);
    size_t before = files->count;
    bool literal = !strpbrk(name, GLOB_MARKS) || access(path, F_OK) == 0;
    DTF_TRY(literal ? add_match(files, path, SIZE_MAX) : add_glob(files, data_dir, name, path));
    if (files->count == before)
        return dtf_invalid("found no files in %s, other than any whose names start with . or _", path);
    return DTF_OK;
}

dtf_status dtf_data_files_find(json_t *path, const char *data_dir, dtf_data_files *files) {
    for (size_t i = 0; i < dtf_item_count(path); i++)
        DTF_TRY(add_matches(files, data_dir, json_string_value(dtf_item_at(path, i))));
    return DTF_OK;
}

void dtf_data_files_free(dtf_data_files *files) {
    DTF_EACH (file, files)
        free(file->path);
    free(files->items);
}

uint64_t dtf_data_files_identity(const dtf_data_files *files) {
    uint64_t identity = 0;
    DTF_EACH (file, files)
        identity = XXH3_64bits_withSeed(&file->identity, sizeof file->identity, identity);
    return identity;
}

void dtf_data_files_settle(const dtf_data_files *files) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); // the clock that stamps files
    double wait = 0;
    DTF_EACH (file, files) {
        double tick = file->changed == floor(file->changed) ? 2 : 0.01;
        double age = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec - file->changed;
        if (fabs(age) < tick)
            wait = DTF_MAX(wait, tick - age);
    }
    if (wait > 0)
        dtf_sleep(wait);
}

dtf_status dtf_data_files_check_unchanged(const dtf_data_files *files) {
    DTF_EACH (file, files) {
        dtf_data_file now = {0};
        struct stat info;
        if (stat(file->path, &info) != 0)
            return dtf_fail_errno(DTF_INVALID, "cannot open %s", file->path);
        DTF_TRY(examine(file->path, &info, &now));
        if (now.stamp != file->stamp)
            return dtf_invalid("%s changed while it was being read", file->path);
    }
    return DTF_OK;
}

char *dtf_data_files_text(const dtf_data_files *files) {
    if (files->count == 1)
        return dtf_strdup(files->items[0].path);
    return dtf_format("%s and %zu more file%s", files->items[0].path, files->count - 1, files->count > 2 ? "s" : "");
}
