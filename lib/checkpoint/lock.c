// Who owns a checkpoint folder, and whether a task really sees it.
#include "checkpoint/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

// The lock file is never removed: a run that had just opened it would then lock a file that the next cannot see.
#define LOCK_NAME ".lock"

// The marker has a new name each time, so that no host can have cached its absence. The lock file's first line is the
// marker and its second the holder, which lets the next holder remove a dead one's marker.
#define MARKER_PREFIX ".marker-"

enum { MARKER_DIGITS = 16 };

struct dtf_checkpoint_lock {
    int fd;
    char *marker_path;
    dtf_phrase marker;
};

static bool starts_with_marker(const char *text) {
    return strspn(text, "0123456789abcdef") == MARKER_DIGITS;
}

static char *marker_path(const char *dir, const char *marker) {
    return dtf_format("%s/" MARKER_PREFIX "%.*s", dir, MARKER_DIGITS, marker);
}

static dtf_phrase host_name(void) {
    dtf_phrase host = {"?"};
    gethostname(host.chars, sizeof host.chars - 1);
    return host;
}

static dtf_status take(dtf_checkpoint_lock *lock, const char *dir, const char *holder, int64_t *last_beat) {
    DTF_TRY(dtf_make_folders(dir));
    DTF_AUTO_FREE char *path = dtf_path_join(dir, LOCK_NAME);
    lock->fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (lock->fd < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write in the checkpoint folder %s", dir);
    bool locked = dtf_try_lock(lock->fd, true);
    if (!locked && errno != EAGAIN)
        return dtf_fail_errno(DTF_FAILED, "cannot lock %s", path);
    char note[512] = "";
    bool noted = pread(lock->fd, note, sizeof note - 1, 0) > MARKER_DIGITS && starts_with_marker(note);
    if (!locked) {
        struct stat info = {0};
        (void)fstat(lock->fd, &info);
        *last_beat = (int64_t)((uint64_t)info.st_mtim.tv_sec * 1000000000 + (uint64_t)info.st_mtim.tv_nsec);
        dtf_make_printable(note);
        return dtf_fail(DTF_UNAVAILABLE, "the checkpoint folder %s is in use by %s", dir,
                        noted ? note + MARKER_DIGITS + 1 : "another run");
    }
    if (noted) {
        DTF_AUTO_FREE char *stale = marker_path(dir, note);
        unlink(stale);
    }
    lock->marker = dtf_random_name();
    DTF_AUTO_FREE char *mine =
        dtf_format("%s\n%s (process %d on %s)", lock->marker.chars, holder, (int)getpid(), host_name().chars);
    DTF_TRY(dtf_write_all(lock->fd, path, mine, strlen(mine)));
    if (ftruncate(lock->fd, (off_t)strlen(mine)) != 0 || fsync(lock->fd) != 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
    lock->marker_path = marker_path(dir, lock->marker.chars);
    DTF_CLEANUP(dtf_close_at) int fd = open(lock->marker_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd >= 0 ? DTF_OK : dtf_fail_errno(DTF_FAILED, "cannot write in the checkpoint folder %s", dir);
}

dtf_status dtf_checkpoint_lock_folder(const char *dir, const char *holder, dtf_checkpoint_lock **out,
                                      int64_t *last_beat) {
    dtf_checkpoint_lock *lock = DTF_NEW(dtf_checkpoint_lock);
    lock->fd = -1;
    dtf_status status = take(lock, dir, holder, last_beat);
    if (status)
        dtf_checkpoint_unlock(lock);
    else
        *out = lock;
    return status;
}

void dtf_checkpoint_beat(const dtf_checkpoint_lock *lock) {
    (void)futimens(lock->fd, NULL);
}

void dtf_checkpoint_unlock(dtf_checkpoint_lock *lock) {
    if (!lock)
        return;
    if (lock->marker_path)
        unlink(lock->marker_path);
    dtf_close_at(&lock->fd);
    free(lock->marker_path);
    free(lock);
}

bool dtf_checkpoint_lock_is_gone(const dtf_checkpoint_lock *lock, const char *dir) {
    DTF_AUTO_FREE char *path = dtf_path_join(dir, LOCK_NAME);
    struct stat held, found;
    if (stat(path, &found) != 0)
        return errno == ENOENT;
    return fstat(lock->fd, &held) != 0 || held.st_dev != found.st_dev || held.st_ino != found.st_ino;
}

const char *dtf_checkpoint_marker(const dtf_checkpoint_lock *lock) {
    return lock->marker.chars;
}

dtf_status dtf_checkpoint_probe(const char *dir, const char *marker) {
    DTF_AUTO_FREE char *seen = marker_path(dir, marker);
    if (!starts_with_marker(marker) || access(seen, F_OK) != 0)
        return dtf_invalid("the checkpoint folder %s is not shared: what the master wrote there cannot be seen on %s; "
                           "every task needs the same folder at the same path",
                           dir, host_name().chars);
    DTF_AUTO_FREE char *trial = dtf_format("%s/.probe-%s", dir, dtf_random_name().chars);
    int fd = open(trial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return dtf_fail_errno(errno == ENOSPC || errno == EDQUOT ? DTF_FAILED : DTF_INVALID,
                              "cannot write in the checkpoint folder %s on %s", dir, host_name().chars);
    close(fd);
    unlink(trial);
    return DTF_OK;
}
