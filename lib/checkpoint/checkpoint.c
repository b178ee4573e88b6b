#include "checkpoint/checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/folder.h"
#include "checkpoint/manifest.h"
#include "checkpoint/table_read.h"

enum { LARGEST_MANIFEST = 1 << 30, LARGEST_BEST_RECORD = 1 << 16, MOST_LOOKS = 1000 };

static dtf_status as_damage(dtf_status status) {
    if (status)
        status->code = DTF_FAILED;
    return status;
}

static dtf_status open_shard(const dtf_checkpoint_shard *shard, int *fd) {
    return dtf_open_sized(shard->path, shard->bytes, fd);
}

static dtf_status read_best(dtf_checkpoint *checkpoint) {
    DTF_AUTO_FREE char *path = dtf_path_join(checkpoint->path, DTF_BEST_NAME);
    if (access(path, F_OK) != 0 && errno == ENOENT)
        return DTF_OK;
    DTF_AUTO_FREE dtf_text bytes = {0};
    DTF_TRY(dtf_read_file(path, LARGEST_BEST_RECORD, &bytes));
    DTF_TRY(dtf_unseal_json(path, bytes.chars, bytes.length, &checkpoint->best_record));
    json_object_del(checkpoint->best_record, "checksum");
    return dtf_context(dtf_best_from_json(checkpoint->best_record, &checkpoint->best), "%s", path);
}

static dtf_status read_manifest(const char *folder, const char *path, dtf_checkpoint **out) {
    DTF_AUTO_FREE dtf_text bytes = {0};
    DTF_TRY(as_damage(dtf_read_file(path, LARGEST_MANIFEST, &bytes)));
    dtf_checkpoint *checkpoint;
    DTF_TRY(dtf_manifest_parse(folder, bytes.chars, bytes.length, &checkpoint));
    dtf_status status = as_damage(read_best(checkpoint));
    for (int i = 0; !status && i < checkpoint->shard_count; i++) {
        DTF_CLEANUP(dtf_close_at) int fd = -1;
        status = open_shard(&checkpoint->shards[i], &fd);
    }
    if (!status)
        status = dtf_saved_tables_verify(&checkpoint->tables, DTF_ALL_SHARDS, false);
    if (status)
        dtf_checkpoint_close(checkpoint);
    else
        *out = checkpoint;
    return status;
}

// Pruning passes over a manifest that is locked, and locks it itself. A file system without locks only lacks that.
static dtf_status open_one(const char *folder, dtf_checkpoint **out) {
    DTF_AUTO_FREE char *path = dtf_path_join(folder, DTF_MANIFEST_NAME);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool doomed = fd >= 0 && !dtf_try_lock(fd, false) && errno == EAGAIN;
    dtf_status status = doomed ? DTF_OK : read_manifest(folder, path, out);
    if (doomed || (status && access(folder, F_OK) != 0 && errno == ENOENT)) {
        dtf_status_free(status);
        status = dtf_fail(DTF_NOT_FOUND, "%s has just been removed", folder);
    }
    if (status)
        dtf_close_at(&fd);
    else
        (*out)->manifest_fd = fd;
    return status;
}

// The newest is pruned only once there is a newer one.
static dtf_status open_newest(const char *dir, dtf_checkpoint **out) {
    for (int looks = 1;; looks++) {
        DTF_CLEANUP(dtf_checkpoint_entries_free) dtf_checkpoint_entries entries = {0};
        DTF_TRY(dtf_checkpoint_list(dir, &entries));
        if (entries.count == 0)
            return dtf_fail(DTF_NOT_FOUND, "%s holds no checkpoint", dir);
        dtf_status status = open_one(entries.items[0].path, out);
        if (!status || status->code != DTF_NOT_FOUND || looks == MOST_LOOKS)
            return status;
        dtf_status_free(status);
    }
}

dtf_status dtf_checkpoint_open(const char *path, dtf_checkpoint **out) {
    DTF_AUTO_FREE char *manifest = dtf_path_join(path, DTF_MANIFEST_NAME);
    if (access(manifest, F_OK) == 0 || errno != ENOENT)
        return open_one(path, out);
    dtf_status status = open_newest(path, out);
    if (!status || status->code != DTF_NOT_FOUND)
        return status;
    bool exists = access(path, F_OK) == 0;
    if (exists && dtf_checkpoint_named_step(path) < 0)
        return status;
    dtf_status other = exists ? dtf_fail(DTF_FAILED, "%s is damaged: it has no " DTF_MANIFEST_NAME, path)
                              : dtf_fail_errno(DTF_NOT_FOUND, "cannot open %s", path);
    return dtf_status_first(other, status);
}

void dtf_checkpoint_close(dtf_checkpoint *checkpoint) {
    if (!checkpoint)
        return;
    dtf_close_at(&checkpoint->manifest_fd);
    dtf_map_free(&checkpoint->by_key);
    dtf_map_free(&checkpoint->tables.by_name);
    json_decref(checkpoint->manifest);
    json_decref(checkpoint->best_record);
    dtf_arena_free(&checkpoint->arena);
    free(checkpoint);
}

const dtf_checkpoint_tensor *dtf_checkpoint_find(const dtf_checkpoint *checkpoint, const char *key) {
    return dtf_map_get(&checkpoint->by_key, key);
}

const dtf_saved_table *dtf_checkpoint_table(const dtf_checkpoint *checkpoint, const char *name) {
    return dtf_map_get(&checkpoint->tables.by_name, name);
}

// Where verified bytes go: those in [begin, end) of the whole tensor.
typedef struct {
    int64_t begin, end;
    dtf_checkpoint_sink_fn *write;
    void *context;
} destination;

static dtf_status stream_extent(const dtf_checkpoint *checkpoint, const dtf_checkpoint_tensor *tensor,
                                const dtf_checkpoint_extent *extent, int fd, const destination *to) {
    const int64_t block_bytes = DTF_CHECKPOINT_BLOCK_BYTES, row_bytes = dtf_spec_row_bytes(&tensor->spec);
    int64_t start = extent->first_row * row_bytes, bytes = extent->rows * row_bytes;
    int64_t begin = DTF_MAX(to->begin - start, 0), end = DTF_MIN(to->end - start, bytes);
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, (size_t)DTF_MIN(bytes + 1, block_bytes), 1);
    for (int64_t at = begin - begin % block_bytes; at < end; at += block_bytes) {
        int64_t length = DTF_MIN(bytes - at, block_bytes), from = DTF_MAX(at, begin);
        DTF_TRY_IN(dtf_read_checked(checkpoint->shards[extent->shard].path, fd, extent->offset + at, (size_t)length,
                                    extent->checksums + at / block_bytes * DTF_CHECKSUM_DIGITS, block),
                   "\"%s\"", tensor->key);
        if (to->write)
            DTF_TRY(to->write(to->context, start + from - to->begin, block + (from - at),
                              (size_t)(DTF_MIN(at + length, end) - from)));
    }
    return DTF_OK;
}

static dtf_status verify_shard(const dtf_checkpoint *checkpoint, int index) {
    const dtf_checkpoint_shard *shard = &checkpoint->shards[index];
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    DTF_TRY(open_shard(shard, &fd));
    DTF_AUTO_FREE char *header = dtf_calloc((size_t)shard->header_bytes + 1, 1);
    DTF_TRY(dtf_read_checked(shard->path, fd, 0, (size_t)shard->header_bytes, shard->header_checksum, header));
    for (size_t t = 0; t < checkpoint->tensor_count; t++) {
        const dtf_checkpoint_tensor *tensor = &checkpoint->tensors[t];
        destination nowhere = {.end = dtf_spec_bytes(&tensor->spec)};
        for (size_t e = 0; e < tensor->extent_count; e++)
            if (tensor->extents[e].shard == index)
                DTF_TRY(stream_extent(checkpoint, tensor, &tensor->extents[e], fd, &nowhere));
    }
    return dtf_saved_tables_verify(&checkpoint->tables, index, true);
}

dtf_status dtf_checkpoint_verify(const dtf_checkpoint *checkpoint, int shard) {
    if (shard < DTF_ALL_SHARDS || shard >= checkpoint->shard_count)
        return dtf_fail(DTF_NOT_FOUND, "%s has no shard %d", checkpoint->path, shard);
    if (shard != DTF_ALL_SHARDS)
        return verify_shard(checkpoint, shard);
    for (int i = 0; i < checkpoint->shard_count; i++)
        DTF_TRY(verify_shard(checkpoint, i));
    return DTF_OK;
}

dtf_status dtf_checkpoint_stream_rows(const dtf_checkpoint *checkpoint, const char *key, int64_t first_row,
                                      int64_t rows, dtf_checkpoint_sink_fn *write, void *context) {
    const dtf_checkpoint_tensor *tensor = dtf_checkpoint_find(checkpoint, key);
    if (!tensor)
        return dtf_fail(DTF_NOT_FOUND, "%s has no tensor \"%s\"", checkpoint->path, key);
    if (first_row < 0 || rows < 0 || rows > dtf_spec_rows(&tensor->spec) - first_row)
        return dtf_invalid("%s: \"%s\", %s, has no %" PRId64 " rows from row %" PRId64, checkpoint->path, key,
                           dtf_spec_text(&tensor->spec).chars, rows, first_row);
    int64_t row_bytes = dtf_spec_row_bytes(&tensor->spec);
    destination to = {first_row * row_bytes, (first_row + rows) * row_bytes, write, context};
    for (size_t e = 0; rows > 0 && e < tensor->extent_count; e++) {
        const dtf_checkpoint_extent *extent = &tensor->extents[e];
        if (extent->first_row >= first_row + rows || extent->first_row + extent->rows <= first_row)
            continue;
        DTF_CLEANUP(dtf_close_at) int fd = -1;
        DTF_TRY(open_shard(&checkpoint->shards[extent->shard], &fd));
        DTF_TRY(stream_extent(checkpoint, tensor, extent, fd, &to));
    }
    return DTF_OK;
}
