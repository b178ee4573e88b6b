#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/path.h"

#define ACL_NAME "system.posix_acl_access"

enum { BUFFER_BYTES = 1 << 16, MOST_ACL_BYTES = 1 << 16, NAMING_TRIES = 8 };

char *dtf_path_join(const char *folder, const char *name) {
    if (name[0] == '/' || !folder || !folder[0])
        return dtf_strdup(name);
    return dtf_format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
}

void dtf_close_at(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}

dtf_status dtf_read_file(const char *path, int64_t limit, dtf_text *contents) {
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", path);
    DTF_AUTO_FREE char *buffer = dtf_realloc(NULL, BUFFER_BYTES, 1);
    for (int64_t total = 0;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer, BUFFER_BYTES));
        if (got < 0)
            return dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
        total += got;
        if (total > limit)
            return dtf_invalid("%s is larger than the limit of %s", path, dtf_bytes_text(limit).chars);
        dtf_text_append(contents, buffer, (size_t)got);
        if (got == 0)
            return DTF_OK;
    }
}

dtf_status dtf_write_file(const char *path, const void *bytes, size_t length) {
    dtf_new_file *output;
    DTF_TRY(dtf_new_file_open(path, &output));
    dtf_status status = dtf_new_file_write(output, bytes, length);
    if (!status)
        return dtf_new_file_finish(output);
    dtf_new_file_abandon(output);
    return status;
}

static bool is_folder(const char *path) {
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

dtf_status dtf_make_folders(const char *path) {
    DTF_AUTO_FREE char *prefix = dtf_strdup(path);
    for (char *end = prefix + (prefix[0] != '\0');; end++) {
        char saved = *end;
        if (saved != '/' && saved != '\0')
            continue;
        *end = '\0';
        int error = mkdir(prefix, 0777) == 0 ? 0 : errno;
        if (error && !is_folder(prefix)) {
            errno = error == EEXIST ? ENOTDIR : error;
            return dtf_fail_errno(DTF_FAILED, "cannot make the folder %s", prefix);
        }
        *end = saved;
        if (saved == '\0')
            return DTF_OK;
    }
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk) {
    (void)info, (void)kind, (void)walk;
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

dtf_status dtf_remove_tree(const char *path) {
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT)
        return DTF_OK;
    return dtf_fail_errno(DTF_FAILED, "cannot remove %s", path);
}

dtf_status dtf_sync_folder(const char *path) {
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // Some file systems cannot sync a folder, and a folder may be writable without being readable.
    if (fd < 0 ? errno == EACCES : fsync(fd) == 0 || errno == EINVAL || errno == ENOTSUP)
        return DTF_OK;
    return dtf_fail_errno(DTF_FAILED, "cannot sync the folder %s", path);
}

dtf_status dtf_read_at(int fd, const char *path, int64_t offset, void *out, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, (char *)out + done, length - done, offset + (off_t)done));
        if (got < 0)
            return dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
        if (got == 0)
            return dtf_invalid("%s is cut off: it ends before byte %" PRId64, path, offset + (int64_t)length);
        done += (size_t)got;
    }
    return DTF_OK;
}

dtf_status dtf_write_all(int fd, const char *path, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, (const char *)bytes + done, length - done));
        if (written < 0)
            return dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
        done += (size_t)written;
    }
    return DTF_OK;
}

bool dtf_try_lock(int fd, bool exclusive) {
    struct flock lock = {.l_type = exclusive ? F_WRLCK : F_RDLCK, .l_whence = SEEK_SET};
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0)
        return true;
    if (errno == EACCES)
        errno = EAGAIN;
    return false;
}

dtf_phrase dtf_random_name(void) {
    uint64_t bits;
    if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) != sizeof bits)
        bits = (uint64_t)(dtf_now() * 1e9) ^ (uint64_t)gettid() << 40;
    dtf_phrase name;
    (void)snprintf(name.chars, sizeof name.chars, "%016" PRIx64, bits);
    return name;
}

// --- New files
//
// A partial file is locked for as long as its writer lives, so one that can be locked is a dead writer's.

struct dtf_new_file {
    int fd;
    char *path;            // as the user gave it
    char *target, *folder; // NULL when writing directly
    char *partial;         // its name before it is renamed; NULL while it has none
    size_t buffered;
    char buffer[BUFFER_BYTES];
};

static char *partial_path(const char *folder) {
    return dtf_format("%s/.dtf-%s.partial", folder, dtf_random_name().chars);
}

static void clear_dead_partials(const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (fnmatch(".dtf-????????????????.partial", entry->d_name, 0) != 0)
            continue;
        DTF_CLEANUP(dtf_close_at)
        int fd = openat(dirfd(listing), entry->d_name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (fd >= 0 && dtf_try_lock(fd, false))
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

static dtf_phrase descriptor_path(int fd) {
    dtf_phrase path;
    (void)snprintf(path.chars, sizeof path.chars, "/proc/self/fd/%d", fd);
    return path;
}

// Not every file system has such files, and only through /proc can one be given a name.
static bool open_nameless(dtf_new_file *output, mode_t mode) {
    int fd = open(output->folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (fd < 0 || access(descriptor_path(fd).chars, F_OK) != 0) {
        dtf_close_at(&fd);
        return false;
    }
    dtf_try_lock(fd, true);
    output->fd = fd;
    return true;
}

// Another writer may clear the file between its making and its locking.
static void open_named(dtf_new_file *output, mode_t mode) {
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        DTF_AUTO_FREE char *path = partial_path(output->folder);
        int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
        if (fd < 0)
            return;
        if ((dtf_try_lock(fd, true) || errno != EAGAIN) && access(path, F_OK) == 0) {
            output->fd = fd;
            output->partial = dtf_strdup(path);
            return;
        }
        close(fd);
    }
    errno = EAGAIN;
}

// As far as the file system and the user's rights go. A group that cannot be kept passes its rights to no other.
static void keep_permissions(int fd, const char *old_path, const struct stat *old) {
    bool same_group = fchown(fd, old->st_uid, old->st_gid) == 0 || fchown(fd, (uid_t)-1, old->st_gid) == 0;
    DTF_AUTO_FREE char *acl = DTF_NEW_ARRAY(char, MOST_ACL_BYTES);
    ssize_t acl_bytes = getxattr(old_path, ACL_NAME, acl, MOST_ACL_BYTES);
    if (acl_bytes > 0)
        fsetxattr(fd, ACL_NAME, acl, (size_t)acl_bytes, 0);
    else
        fremovexattr(fd, ACL_NAME); // the folder's default
    mode_t mode = old->st_mode & 0777;
    fchmod(fd, same_group ? mode : mode & (0707 | (mode & 07) << 3));
}

static void open_partial(dtf_new_file *output, const struct stat *old) {
    output->target = dtf_path_resolve(output->path);
    if (!old && access(output->target, F_OK) == 0) { // absent/../name: a file that the path does not lead to
        errno = ENOENT;
        return;
    }
    DTF_AUTO_FREE char *copy = dtf_strdup(output->target);
    output->folder = dtf_strdup(dirname(copy));
    clear_dead_partials(output->folder);
    mode_t mode = old ? 0600 : 0666;
    if (!open_nameless(output, mode))
        open_named(output, mode);
    if (old && output->fd >= 0)
        keep_permissions(output->fd, output->target, old);
}

dtf_status dtf_new_file_open(const char *path, dtf_new_file **out) {
    dtf_new_file *output = DTF_NEW(dtf_new_file);
    output->fd = -1;
    output->path = dtf_strdup(path);
    struct stat old;
    bool exists = stat(path, &old) == 0;
    // A file without a name, as standard output may be, cannot be replaced.
    if (exists ? S_ISREG(old.st_mode) && old.st_nlink > 0 : errno == ENOENT && path[0] && path[strlen(path) - 1] != '/')
        open_partial(output, exists ? &old : NULL);
    else
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    if (output->fd < 0) {
        dtf_status status = dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
        dtf_new_file_abandon(output);
        return status;
    }
    *out = output;
    return DTF_OK;
}

static dtf_status flush(dtf_new_file *output) {
    size_t length = output->buffered;
    output->buffered = 0;
    return dtf_write_all(output->fd, output->path, output->buffer, length);
}

dtf_status dtf_new_file_write(dtf_new_file *output, const void *bytes, size_t length) {
    if (length > BUFFER_BYTES - output->buffered)
        DTF_TRY(flush(output));
    if (length >= BUFFER_BYTES)
        return dtf_write_all(output->fd, output->path, bytes, length);
    if (length)
        memcpy(output->buffer + output->buffered, bytes, length);
    output->buffered += length;
    return DTF_OK;
}

// A link cannot replace a file, so a nameless one is partial for a moment too.
static bool give_name(dtf_new_file *output) {
    if (output->partial)
        return true;
    output->partial = partial_path(output->folder);
    return linkat(AT_FDCWD, descriptor_path(output->fd).chars, AT_FDCWD, output->partial, AT_SYMLINK_FOLLOW) == 0;
}

static dtf_status publish(dtf_new_file *output) {
    DTF_TRY(flush(output));
    if (!output->target)
        return DTF_OK;
    if (fsync(output->fd) != 0 || !give_name(output) || rename(output->partial, output->target) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", output->path);
    free(output->partial);
    output->partial = NULL;
    return dtf_sync_folder(output->folder);
}

dtf_status dtf_new_file_finish(dtf_new_file *output) {
    dtf_status status = publish(output);
    dtf_new_file_abandon(output);
    return status;
}

dtf_status dtf_new_file_finish_counted(dtf_new_file *output, const char *things, int64_t written, int64_t promised) {
    if (written == promised)
        return dtf_new_file_finish(output);
    dtf_status status =
        dtf_fail(DTF_FAILED, "%s was given %" PRId64 " %s, expected %" PRId64, output->path, written, things, promised);
    dtf_new_file_abandon(output);
    return status;
}

void dtf_new_file_abandon(dtf_new_file *output) {
    if (!output)
        return;
    if (output->partial)
        unlink(output->partial);
    dtf_close_at(&output->fd);
    free(output->path);
    free(output->target);
    free(output->folder);
    free(output->partial);
    free(output);
}
