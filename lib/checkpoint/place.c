#include "checkpoint/place.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "checkpoint/folder.h"
#include "checkpoint/manifest.h"

#define MANIFEST_START "{\"checksum\":\""
#define MANIFEST_FIRST_LINE MANIFEST_START "0123456789abcdef\",\n"
#define LOCK_NAME ".lock"

typedef bool entry_test(const char *path, const void *context);

static bool has_entry(const char *folder, const char *pattern, entry_test *test, const void *context) {
    DIR *listing = opendir(folder);
    bool found = false;
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));) {
        DTF_AUTO_FREE char *path = dtf_path_join(folder, entry->d_name);
        found = fnmatch(pattern, entry->d_name, FNM_PERIOD) == 0 && (!test || test(path, context));
    }
    if (listing)
        closedir(listing);
    return found;
}

// Many a project has a manifest.json of its own.
static bool is_manifest(const char *path) {
    char line[sizeof MANIFEST_FIRST_LINE] = "";
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && pread(fd, line, sizeof line - 1, 0) > 0 &&
           fnmatch(MANIFEST_START "????????????????\",\n", line, 0) == 0;
}

static bool has_checkpoint_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return dtf_checkpoint_named_step(path) >= 0 || fnmatch("partial-[0-9]*-*", slash ? slash + 1 : path, 0) == 0;
}

// A name alone proves nothing: ckpt-2 may be the folder of a second experiment.
static bool is_checkpoint(const char *folder, const void *unused) {
    (void)unused;
    DTF_AUTO_FREE char *manifest = dtf_path_join(folder, DTF_MANIFEST_NAME);
    if (is_manifest(manifest))
        return true;
    bool may_be_damaged = has_checkpoint_name(folder) || access(manifest, F_OK) == 0;
    return may_be_damaged && has_entry(folder, "shard-[0-9]*.safetensors", NULL, NULL);
}

char *dtf_checkpoint_around(const char *path) {
    DTF_AUTO_FREE char *folder = dtf_path_resolve(path);
    for (char *slash; (slash = strrchr(folder, '/')); *slash = '\0')
        if (is_checkpoint(folder, NULL))
            return dtf_strdup(folder);
    return NULL;
}

static bool has_been_saved_to(const char *folder) {
    DTF_AUTO_FREE char *lock = dtf_path_join(folder, LOCK_NAME);
    return access(lock, F_OK) == 0 && has_entry(folder, "ckpt-*", is_checkpoint, NULL);
}

bool dtf_checkpoint_reserves(const char *dir, const char *path) {
    DTF_AUTO_FREE char *resolved = dtf_path_resolve(path);
    const char *slash = strrchr(resolved, '/'), *name = slash ? slash + 1 : resolved;
    if (!has_checkpoint_name(name) && strcmp(name, LOCK_NAME) != 0 && fnmatch(".marker-*", name, 0) != 0)
        return false;
    const char *folder = dirname(resolved);
    return dir ? dtf_same_file(dir, folder) : has_been_saved_to(folder);
}

static bool is_file(const char *path, const void *wanted) {
    return dtf_same_file(path, wanted);
}

static bool is_checkpoint_with_file(const char *folder, const void *wanted) {
    return is_checkpoint(folder, NULL) && has_entry(folder, "*", is_file, wanted);
}

bool dtf_checkpoint_shares_file(const char *dir, const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && facts.st_nlink > 1 &&
           (is_checkpoint_with_file(dir, path) || has_entry(dir, "ckpt-*", is_checkpoint_with_file, path));
}

dtf_status dtf_checkpoint_check_folder(const char *dir, const char *label) {
    DTF_AUTO_FREE char *checkpoint = dtf_checkpoint_around(dir);
    if (checkpoint && !dtf_same_file(checkpoint, dir))
        return dtf_invalid("--checkpoint-dir: %s lies inside the checkpoint %s; give a folder of checkpoints, or take "
                           "that one's values with --init",
                           label, checkpoint);
    if (checkpoint)
        return dtf_invalid("--checkpoint-dir: %s is one checkpoint; give the folder that holds it to go on from the "
                           "newest, or take this one's values with --init %s",
                           label, label);
    if (dtf_checkpoint_reserves(NULL, dir))
        return dtf_invalid("--checkpoint-dir: %s is the name of one checkpoint, which its folder lacks; give that "
                           "folder to go on from the newest, or take the values of one that it has with --init",
                           label);
    return DTF_OK;
}
