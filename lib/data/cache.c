#include "data/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/cache_folder.h"
#include "base/file.h"
#include "base/headroom.h"
#include "base/memory.h"

#define DEFAULT_LIMIT ((int64_t)50e9)
#define MOST_KEPT_FREE ((int64_t)2e9)
#define ENTRY_SUFFIX ".column"
#define DRAFT_SUFFIX ".draft"
#define TURN_SUFFIX ".turn"
#define MOVE_HINT "the data cache (DTF_CACHE_DIR moves it)"

enum { KEY_DIGITS = 32, WRITTEN_BACK_SECONDS = 60, PIECE_BYTES = 1 << 18, MOST_GRANTED = 1 << 24 };

static const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

static dtf_status read_limit(int64_t *limit) {
    const char *text = environment("DTF_CACHE_MB");
    *limit = DEFAULT_LIMIT;
    if (!text)
        return DTF_OK;
    if (strspn(text, "0123456789") != strlen(text) || strlen(text) > 12)
        return dtf_invalid("DTF_CACHE_MB: expected a whole number of megabytes, found \"%s\"", text);
    *limit = strtoll(text, NULL, 10) * 1000000;
    return DTF_OK;
}

static bool is_ours(const char *name, const char *suffix) {
    const char *dot = strrchr(name, '.');
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && dot && strcmp(dot, suffix) == 0;
}

static bool remove_if_idle(int dir, const char *name) {
    DTF_CLEANUP(dtf_close_at) int fd = openat(dir, name, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    return fd >= 0 && (dtf_try_lock(fd, true) || errno != EAGAIN) && unlinkat(dir, name, 0) == 0;
}

typedef struct {
    const char *name;
    int64_t bytes;
    struct timespec used;
} entry_use;

static int oldest_first(const void *left, const void *right) {
    const struct timespec *a = &((const entry_use *)left)->used, *b = &((const entry_use *)right)->used;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec < b->tv_sec ? -1 : 1;
    return (a->tv_nsec > b->tv_nsec) - (a->tv_nsec < b->tv_nsec);
}

// Entries go until the rest fit `limit`, and at least `wanted` bytes are freed.
static void remove_idle(const dtf_cache *cache, int64_t limit, int64_t wanted) {
    DIR *dir = cache->dir ? opendir(cache->dir) : NULL;
    if (!dir)
        return;
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    DTF_AUTO_FREE DTF_VEC(entry_use) entries = {0};
    int64_t total = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        struct stat info;
        if (is_ours(entry->d_name, DRAFT_SUFFIX) || is_ours(entry->d_name, TURN_SUFFIX)) {
            remove_if_idle(dirfd(dir), entry->d_name);
        } else if (is_ours(entry->d_name, ENTRY_SUFFIX) && fstatat(dirfd(dir), entry->d_name, &info, 0) == 0) {
            DTF_PUSH(&entries, (entry_use){dtf_arena_strdup(&names, entry->d_name), info.st_size, info.st_mtim});
            total += info.st_size;
        }
    }
    if (entries.count)
        qsort(entries.items, entries.count, sizeof *entries.items, oldest_first);
    int64_t most = DTF_MIN(limit, total - wanted);
    DTF_EACH (entry, &entries)
        if (total > most && remove_if_idle(dirfd(dir), entry->name))
            total -= entry->bytes;
    closedir(dir);
}

void dtf_cache_trim(const dtf_cache *cache) {
    remove_idle(cache, cache->limit, 0);
}

dtf_status dtf_cache_open(const dtf_data_options *options, dtf_cache *cache) {
    *cache = (dtf_cache){0};
    DTF_TRY(read_limit(&cache->limit));
    DTF_AUTO_FREE char *dir = dtf_cache_folder(options->cache_dir);
    if (dir)
        dtf_status_free(dtf_make_folders(dir));
    struct stat info;
    if (dir && stat(dir, &info) == 0 && S_ISDIR(info.st_mode) && access(dir, W_OK | X_OK) == 0)
        cache->dir = dtf_strdup(dir);
    remove_idle(cache, INT64_MAX, 0);
    return DTF_OK;
}

void dtf_cache_close(dtf_cache *cache) {
    free(cache->dir);
}

static char *key_path(const dtf_cache *cache, dtf_cache_key key, const char *suffix) {
    return dtf_format("%s/%016" PRIx64 "%016" PRIx64 "%s", cache->dir, key.group, key.member, suffix);
}

// Waiting for the disk would take longer than decoding. Only a crash of the host can tear a file that was not synced,
// so on a local disk a new entry has a name that holds for this boot alone, and gets its lasting one later.
// NULL if the boot cannot be told.
static char *unsynced_path(const dtf_cache *cache, dtf_cache_key key) {
    DTF_AUTO_FREE dtf_text boot = {0};
    dtf_status_free(dtf_read_file("/proc/sys/kernel/random/boot_id", 100, &boot));
    if (!boot.length)
        return NULL;
    DTF_AUTO_FREE char *suffix = dtf_format("-%016" PRIx64 ENTRY_SUFFIX, dtf_hash_bytes(boot.chars, boot.length));
    return key_path(cache, key, suffix);
}

// These report a lack of room when written to, where a network's file system may only when synced.
static bool is_on_local_disk(int fd) {
    struct statfs disk;
    return fstatfs(fd, &disk) == 0 &&
           (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_SUPER_MAGIC || disk.f_type == OVERLAYFS_SUPER_MAGIC ||
            (uint32_t)disk.f_type == BTRFS_SUPER_MAGIC);
}

static int open_unsynced(const dtf_cache *cache, dtf_cache_key key, const char *lasting) {
    DTF_AUTO_FREE char *path = unsynced_path(cache, key);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0 || time(NULL) - info.st_mtime < WRITTEN_BACK_SECONDS)
        return fd;
    if (fdatasync(fd) == 0 && rename(path, lasting) == 0)
        return fd;
    unlink(path);
    close(fd);
    return -1;
}

int dtf_cache_find(const dtf_cache *cache, dtf_cache_key key) {
    if (!cache->dir)
        return -1;
    DTF_AUTO_FREE char *path = key_path(cache, key, ENTRY_SUFFIX);
    int fd = open_unsynced(cache, key, path);
    if (fd < 0)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        dtf_try_lock(fd, false);
        futimens(fd, NULL);
    }
    return fd;
}

void dtf_cache_remove(const dtf_cache *cache, dtf_cache_key key) {
    if (!cache->dir)
        return;
    DTF_AUTO_FREE char *lasting = key_path(cache, key, ENTRY_SUFFIX), *unsynced = unsynced_path(cache, key);
    if (!unsynced || unlink(unsynced) != 0)
        unlink(lasting);
}

// /var/tmp comes before /tmp, which is often memory. A bare root has neither, and then memory must do.
static void begin_nameless(dtf_cache_draft *draft) {
    const char *dirs[] = {environment("TMPDIR"), "/var/tmp", "/tmp"};
    for (size_t i = 0; draft->fd < 0 && i < DTF_COUNT(dirs); i++) {
        if (!dirs[i])
            continue;
        free(draft->path);
        draft->path = dtf_path_join(dirs[i], "dtf-data-XXXXXX");
        draft->fd = mkostemp(draft->path, O_CLOEXEC);
    }
    if (draft->fd >= 0)
        unlink(draft->path);
    else
        draft->fd = memfd_create("dtf-data", MFD_CLOEXEC);
}

typedef struct {
    int64_t size, room;
} disk_space;

// Of the file's disk. One that does not tell has no end, and one in memory ends with that.
static disk_space measure_disk(int fd) {
    disk_space space = {INT64_MAX, INT64_MAX};
    struct statfs disk;
    if (fstatfs(fd, &disk) != 0)
        return space;
    double block = (double)(disk.f_frsize ? disk.f_frsize : disk.f_bsize);
    if (disk.f_blocks)
        space = (disk_space){(int64_t)fmin((double)disk.f_blocks * block, 0x1p62),
                             (int64_t)fmin((double)disk.f_bavail * block, 0x1p62)};
    if (disk.f_type == TMPFS_MAGIC)
        space.room = (int64_t)fmin((double)space.room, fmin(dtf_headroom(), 0x1p62));
    return space;
}

// A disk that is nearly full already still has room for small data.
static int64_t share_of_others(int fd) {
    disk_space space = measure_disk(fd);
    return DTF_MIN(MOST_KEPT_FREE, DTF_MIN(space.size / 10, space.room / 2));
}

dtf_status dtf_cache_begin(const dtf_cache *cache, dtf_cache_key key, dtf_cache_draft *draft) {
    *draft = (dtf_cache_draft){.cache = cache, .fd = -1};
    if (cache->dir) {
        DTF_AUTO_FREE char *suffix = dtf_format("-%s" DRAFT_SUFFIX, dtf_random_name().chars);
        draft->path = key_path(cache, key, suffix);
        // Only for its owner: the files that it came from may be private.
        draft->fd = open(draft->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    if (draft->fd >= 0)
        dtf_try_lock(draft->fd, false);
    else
        begin_nameless(draft);
    if (draft->fd < 0)
        return dtf_fail_errno(DTF_FAILED, MOVE_HINT ": cannot write %s", draft->path);
    draft->kept_free = share_of_others(draft->fd);
    return DTF_OK;
}

// Other drafts and programs take room too, so a draft is granted only a small part of it at a time.
static dtf_status make_room(dtf_cache_draft *draft, int64_t length) {
    enum { PARTS = 256 };
    if (draft->written + length <= draft->granted)
        return DTF_OK;
    int64_t wanted = draft->kept_free + length, room = measure_disk(draft->fd).room;
    if (room < wanted) {
        remove_idle(draft->cache, INT64_MAX, wanted - room + MOST_GRANTED);
        room = measure_disk(draft->fd).room;
    }
    if (room < wanted)
        return dtf_invalid(
            "no room to decode the data in %.*s: after %s of one placeholder's, the disk has %s free, "
            "and %s must stay so for others; give --cache-dir or DTF_CACHE_DIR a folder on a larger disk",
            (int)(strrchr(draft->path, '/') - draft->path), draft->path, dtf_bytes_text(draft->written).chars,
            dtf_bytes_text(room).chars, dtf_bytes_text(draft->kept_free).chars);
    draft->granted = draft->written + length + DTF_MIN((room - wanted) / PARTS, MOST_GRANTED);
    return DTF_OK;
}

static dtf_status write_through(dtf_cache_draft *draft, const char *bytes, size_t length) {
    DTF_TRY(make_room(draft, (int64_t)length));
    // This spares ext4 finding room a block at a time. If it fails for a reason that matters, the write says so.
    (void)fallocate(draft->fd, FALLOC_FL_KEEP_SIZE, draft->written, (off_t)length);
    draft->written += (int64_t)length;
    return dtf_context(dtf_write_all(draft->fd, draft->path, bytes, length), MOVE_HINT);
}

dtf_status dtf_cache_flush(dtf_cache_draft *draft) {
    size_t length = draft->piece_length;
    draft->piece_length = 0;
    return length ? write_through(draft, draft->piece, length) : DTF_OK;
}

// The file grows by whole pieces, which the kernel can keep as one large page each.
dtf_status dtf_cache_write(dtf_cache_draft *draft, const void *bytes, size_t length) {
    for (size_t done = 0, some; done < length; done += some) {
        const char *next = (const char *)bytes + done;
        some = DTF_MIN(length - done, PIECE_BYTES - draft->piece_length);
        if (some == PIECE_BYTES) {
            DTF_TRY(write_through(draft, next, some));
            continue;
        }
        if (!draft->piece)
            draft->piece = dtf_realloc(NULL, PIECE_BYTES, 1);
        memcpy(draft->piece + draft->piece_length, next, some);
        draft->piece_length += some;
        if (draft->piece_length == PIECE_BYTES)
            DTF_TRY(dtf_cache_flush(draft));
    }
    return DTF_OK;
}

static void forget_draft(dtf_cache_draft *draft) {
    free(draft->path);
    free(draft->piece);
    *draft = (dtf_cache_draft){0};
}

dtf_status dtf_cache_commit(const dtf_cache *cache, dtf_cache_key key, dtf_cache_draft *draft, int *fd) {
    DTF_TRY(dtf_cache_flush(draft));
    if (cache->dir) {
        DTF_AUTO_FREE char *path = is_on_local_disk(draft->fd) ? unsynced_path(cache, key) : NULL;
        if (!path && fdatasync(draft->fd) != 0)
            return dtf_fail_errno(DTF_FAILED, MOVE_HINT ": cannot write %s", draft->path);
        if (!path)
            path = key_path(cache, key, ENTRY_SUFFIX);
        // Without a name the descriptor still serves this run.
        if (rename(draft->path, path) != 0)
            unlink(draft->path);
    }
    *fd = draft->fd;
    forget_draft(draft);
    return DTF_OK;
}

void dtf_cache_discard(dtf_cache_draft *draft) {
    if (!draft->path)
        return;
    if (draft->fd >= 0)
        unlink(draft->path);
    dtf_close_at(&draft->fd);
    forget_draft(draft);
}

bool dtf_cache_take_turn(const dtf_cache *cache, uint64_t group, dtf_cache_turn *turn, int64_t *their_progress) {
    *turn = (dtf_cache_turn){0};
    *their_progress = 0;
    if (!cache->dir)
        return true;
    DTF_AUTO_FREE char *path = key_path(cache, (dtf_cache_key){.group = group}, TURN_SUFFIX);
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return true;
    if (!dtf_try_lock(fd, true)) {
        if (errno != EAGAIN)
            return true;
        if (pread(fd, their_progress, sizeof *their_progress, 0) != sizeof *their_progress)
            *their_progress = 0;
        return false;
    }
    // The last holder may have removed the file between the open and the lock.
    struct stat locked, named;
    if (fstat(fd, &locked) != 0 || stat(path, &named) != 0 || locked.st_ino != named.st_ino)
        return false;
    *turn = (dtf_cache_turn){fd, dtf_strdup(path)};
    fd = -1; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
    return true;
}

void dtf_cache_publish_progress(const dtf_cache_turn *turn, int64_t progress) {
    if (turn->path && lseek(turn->fd, 0, SEEK_SET) == 0)
        dtf_status_free(dtf_write_all(turn->fd, turn->path, &progress, sizeof progress));
}

void dtf_cache_end_turn(dtf_cache_turn *turn) {
    if (!turn->path)
        return;
    unlink(turn->path);
    close(turn->fd);
    free(turn->path);
    *turn = (dtf_cache_turn){0};
}
