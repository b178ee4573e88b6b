#include "checkpoint/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "checkpoint/manifest.h"

#define CHECKPOINT_PREFIX "ckpt-"
#define STAGING_PREFIX "partial-"
#define ROLLING_NAME "rolling"

// The step in a name that is the prefix, a number as printf writes it, and more; else -1. `*rest` is that more.
static int64_t step_in_name(const char *name, const char *prefix, const char **rest) {
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return -1;
    const char *number = name + strlen(prefix);
    size_t digits = strspn(number, "0123456789");
    *rest = number + digits;
    return digits == 0 || digits > 18 || (digits > 1 && number[0] == '0') ? -1 : strtoll(number, NULL, 10);
}

int64_t dtf_checkpoint_named_step(const char *path) {
    const char *end = path + strlen(path), *rest = NULL;
    while (end > path && end[-1] == '/')
        end--;
    const char *slash = memrchr(path, '/', (size_t)(end - path));
    int64_t step = step_in_name(slash ? slash + 1 : path, CHECKPOINT_PREFIX, &rest);
    return rest == end ? step : -1;
}

static int64_t staging_step(const char *name) {
    const char *rest = "";
    int64_t step = step_in_name(name, STAGING_PREFIX, &rest);
    return rest[0] == '-' && strspn(rest + 1, "0123456789abcdef") == DTF_CHECKSUM_DIGITS ? step : -1;
}

// The tag is hashed, so that no text of the caller's becomes a path.
static char *staging_path(const char *dir, int64_t step, const char *tag) {
    DTF_AUTO_FREE char *name = dtf_format(STAGING_PREFIX "%" PRId64 "-%s", step, dtf_checksum(tag, strlen(tag)).chars);
    return dtf_path_join(dir, name);
}

dtf_status dtf_checkpoint_begin(const char *dir, int64_t step, const char *tag, char **staging) {
    DTF_AUTO_FREE char *path = staging_path(dir, step, tag);
    DTF_TRY(dtf_remove_tree(path));
    if (mkdir(path, 0777) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot make the folder %s", path);
    *staging = dtf_strdup(path);
    return DTF_OK;
}

void dtf_checkpoint_abandon(const char *staging) {
    dtf_status_free(dtf_remove_tree(staging));
}

static int by_number(const void *left, const void *right) {
    int64_t a = dtf_json_int_at(*(json_t *const *)left, "number"),
            b = dtf_json_int_at(*(json_t *const *)right, "number");
    return (a > b) - (a < b);
}

// Reading the manifest back proves that the pieces cover every tensor, and that the shards are really there.
static dtf_status write_manifest(const char *staging, const dtf_checkpoint_heading *heading, json_t *summaries) {
    size_t count = json_array_size(summaries);
    DTF_AUTO_FREE json_t **sorted = DTF_NEW_ARRAY(json_t *, count);
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(summaries, i);
    qsort(sorted, count, sizeof(json_t *), by_number);
    json_auto_t *shards = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append(shards, sorted[i]);
    DTF_AUTO_FREE dtf_text bytes = {0};
    DTF_TRY(dtf_manifest_format(heading, shards, &bytes));
    DTF_AUTO_FREE char *path = dtf_path_join(staging, DTF_MANIFEST_NAME);
    DTF_TRY(dtf_write_file(path, bytes.chars, bytes.length));
    dtf_checkpoint *checkpoint;
    DTF_TRY(dtf_checkpoint_open(staging, &checkpoint));
    dtf_checkpoint_close(checkpoint);
    return DTF_OK;
}

static bool exists(const char *path) {
    struct stat info;
    return lstat(path, &info) == 0;
}

static char *name_aside(const char *path) {
    char *aside = dtf_format("%s.replaced", path);
    for (int copy = 2; exists(aside); copy++) {
        free(aside);
        aside = dtf_format("%s.replaced-%d", path, copy);
    }
    return aside;
}

// Where the file system can exchange two names, there is no moment at which a kill would leave the step without one.
static dtf_status replace(const char *staging, const char *path, const char *aside) {
    if (rename(staging, aside) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot rename %s to %s", staging, aside);
    if (renameat2(AT_FDCWD, aside, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
        return DTF_OK;
    if (rename(aside, staging) != 0 || rename(path, aside) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot move %s aside", path);
    if (rename(staging, path) == 0)
        return DTF_OK;
    dtf_status status = dtf_fail_errno(DTF_FAILED, "cannot rename %s to %s", staging, path);
    return rename(aside, path) == 0 ? status : dtf_context(status, "the earlier checkpoint is now %s", aside);
}

char *dtf_checkpoint_path(const char *dir, int64_t step) {
    DTF_AUTO_FREE char *name = dtf_format(CHECKPOINT_PREFIX "%" PRId64, step);
    return dtf_path_join(dir, name);
}

bool dtf_checkpoint_is_rolling(const char *path) {
    DTF_AUTO_FREE char *mark = dtf_path_join(path, ROLLING_NAME);
    return exists(mark);
}

dtf_status dtf_checkpoint_stop_rolling(const char *dir, int64_t step) {
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(dir, step);
    DTF_AUTO_FREE char *mark = dtf_path_join(path, ROLLING_NAME);
    if (unlink(mark) == 0)
        return dtf_sync_folder(path);
    return errno == ENOENT ? DTF_OK : dtf_fail_errno(DTF_FAILED, "cannot remove %s", mark);
}

dtf_status dtf_checkpoint_write_best(const char *path, const dtf_best *best) {
    json_auto_t *record = dtf_best_to_json(best);
    DTF_AUTO_FREE dtf_text bytes = {0};
    DTF_TRY(dtf_seal_json(record, &bytes));
    DTF_AUTO_FREE char *file = dtf_path_join(path, DTF_BEST_NAME);
    return dtf_write_file(file, bytes.chars, bytes.length);
}

dtf_status dtf_checkpoint_commit(const char *dir, const char *staging, const dtf_checkpoint_heading *heading,
                                 json_t *summaries, dtf_checkpoint_committed *out) {
    DTF_AUTO_FREE char *mark = dtf_path_join(staging, ROLLING_NAME);
    if (heading->rolling)
        DTF_TRY(dtf_write_file(mark, "", 0));
    if (heading->best.metric)
        DTF_TRY(dtf_checkpoint_write_best(staging, &heading->best));
    DTF_TRY(write_manifest(staging, heading, summaries));
    DTF_AUTO_FREE char *path = dtf_checkpoint_path(dir, heading->step);
    DTF_AUTO_FREE char *moved = exists(path) ? name_aside(path) : NULL;
    if (moved)
        DTF_TRY(replace(staging, path, moved));
    else if (rename(staging, path) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot rename %s to %s", staging, path);
    DTF_TRY(dtf_sync_folder(dir));
    *out = (dtf_checkpoint_committed){dtf_strdup(path), moved ? dtf_strdup(moved) : NULL};
    return DTF_OK;
}

static int newest_first(const void *left, const void *right) {
    const dtf_checkpoint_entry *a = left, *b = right;
    return a->step != b->step ? (a->step < b->step) - (a->step > b->step) : strcmp(a->path, b->path);
}

static dtf_status list(const char *dir, int64_t (*step_of)(const char *name), dtf_checkpoint_entries *out) {
    *out = (dtf_checkpoint_entries){0};
    DIR *folder = opendir(dir);
    if (!folder)
        return errno == ENOENT ? DTF_OK : dtf_fail_errno(DTF_INVALID, "cannot read the checkpoint folder %s", dir);
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(folder)))
        if (step_of(entry->d_name) >= 0)
            DTF_PUSH(out, (dtf_checkpoint_entry){dtf_path_join(dir, entry->d_name), step_of(entry->d_name)});
    dtf_status status = errno ? dtf_fail_errno(DTF_FAILED, "cannot read the checkpoint folder %s", dir) : DTF_OK;
    closedir(folder);
    if (status)
        dtf_checkpoint_entries_free(out);
    if (out->count)
        qsort(out->items, out->count, sizeof *out->items, newest_first);
    return status;
}

dtf_status dtf_checkpoint_list(const char *dir, dtf_checkpoint_entries *out) {
    return list(dir, dtf_checkpoint_named_step, out);
}

dtf_status dtf_checkpoint_list_staging(const char *dir, dtf_checkpoint_entries *out) {
    return list(dir, staging_step, out);
}

void dtf_checkpoint_entries_free(dtf_checkpoint_entries *entries) {
    DTF_EACH (entry, entries)
        free(entry->path);
    free(entries->items);
    *entries = (dtf_checkpoint_entries){0};
}

// A step that once was damaged is whole again if it is the one just committed.
static bool seems_whole(const dtf_checkpoint_entry *entry, const dtf_checkpoint_retention *retention) {
    for (size_t i = 0; i < retention->damaged_count; i++)
        if (retention->damaged[i] == entry->step && entry->step != retention->step)
            return false;
    dtf_checkpoint *checkpoint = NULL;
    dtf_status_free(dtf_checkpoint_open(entry->path, &checkpoint));
    bool whole = checkpoint && strcmp(checkpoint->path, entry->path) == 0;
    dtf_checkpoint_close(checkpoint);
    return whole;
}

// It is renamed first, so that a kill leaves a stale staging folder and not a damaged checkpoint.
static dtf_status remove_unless_open(const char *dir, const dtf_checkpoint_entry *entry) {
    DTF_AUTO_FREE char *doomed = staging_path(dir, entry->step, dtf_random_name().chars);
    {
        DTF_AUTO_FREE char *manifest = dtf_path_join(entry->path, DTF_MANIFEST_NAME);
        DTF_CLEANUP(dtf_close_at) int fd = open(manifest, O_WRONLY | O_CLOEXEC | O_NONBLOCK);
        if (fd >= 0 && !dtf_try_lock(fd, true) && errno == EAGAIN)
            return DTF_OK;
        if (rename(entry->path, doomed) != 0)
            return dtf_fail_errno(DTF_FAILED, "cannot remove %s", entry->path);
    }
    return dtf_remove_tree(doomed);
}

dtf_status dtf_checkpoint_prune(const char *dir, const dtf_checkpoint_retention *retention) {
    DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
    DTF_TRY(dtf_checkpoint_list(dir, &entries));
    int64_t keep = retention->keep ? retention->keep : INT64_MAX, newer = 0, newer_asked = 0;
    int64_t keep_rolling = DTF_MIN(keep, DTF_ROLLING_CHECKPOINTS);
    DTF_EACH (entry, &entries) {
        bool rolling = dtf_checkpoint_is_rolling(entry->path);
        bool decides_nothing = !retention->keep && !rolling && newer >= keep_rolling;
        if (entry->step > retention->step || decides_nothing || !seems_whole(entry, retention))
            continue;
        bool stays = rolling ? newer < keep_rolling : newer_asked++ < keep;
        newer++;
        if (!stays && entry->step != retention->spared && entry->step != retention->best)
            DTF_TRY(remove_unless_open(dir, entry));
    }
    return DTF_OK;
}
