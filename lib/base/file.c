#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"

enum { BUFFER_BYTES = 1 << 16 };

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

struct dtf_new_file {
    int fd;
    char *path;                        // as the user gave it
    char *target, *folder, *temporary; // NULL when writing directly
    size_t buffered;
    char buffer[BUFFER_BYTES];
};

static void open_temporary(dtf_new_file *output, const struct stat *old) {
    char *resolved = old ? realpath(output->path, NULL) : NULL;
    output->target = resolved ? resolved : dtf_strdup(output->path);
    DTF_AUTO_FREE char *copy = dtf_strdup(output->target);
    output->folder = dtf_strdup(dirname(copy));
    output->temporary = dtf_format("%s/.dtf-%s.partial", output->folder, dtf_random_name().chars);
    output->fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? old->st_mode & 0777 : 0666);
}

dtf_status dtf_new_file_open(const char *path, dtf_new_file **out) {
    dtf_new_file *output = DTF_NEW(dtf_new_file);
    output->path = dtf_strdup(path);
    struct stat old;
    bool exists = stat(path, &old) == 0;
    if (!path[0] || (exists && !S_ISREG(old.st_mode)))
        output->fd = open(path, O_WRONLY | O_CLOEXEC);
    else
        open_temporary(output, exists ? &old : NULL);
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

static dtf_status publish(dtf_new_file *output) {
    DTF_TRY(flush(output));
    if (!output->temporary)
        return DTF_OK;
    if (fsync(output->fd) != 0 || rename(output->temporary, output->target) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", output->path);
    free(output->temporary);
    output->temporary = NULL;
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
    if (output->temporary && output->fd >= 0)
        unlink(output->temporary);
    dtf_close_at(&output->fd);
    free(output->path);
    free(output->target);
    free(output->folder);
    free(output->temporary);
    free(output);
}
