#include "checkpoint/shard.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "checkpoint/manifest.h"
#include "formats/safetensors.h"

static int64_t piece_bytes(const dtf_checkpoint_piece *piece) {
    return piece->rows * dtf_spec_row_bytes(&piece->spec);
}

static dtf_status format_header(const dtf_checkpoint_piece *pieces, size_t count, dtf_text *header) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena names = {0};
    DTF_AUTO_FREE DTF_VEC(dtf_safetensors_entry) entries = {0};
    for (size_t i = 0; i < count; i++) {
        const dtf_checkpoint_piece *piece = &pieces[i];
        if (piece->first_row < 0 || piece->rows < 0 || piece->rows > dtf_spec_rows(&piece->spec) - piece->first_row)
            return dtf_invalid("\"%s\", %s, has no %" PRId64 " rows from row %" PRId64, piece->key,
                               dtf_spec_text(&piece->spec).chars, piece->rows, piece->first_row);
        dtf_safetensors_entry entry = {.name = dtf_arena_format(&names, "%s@%" PRId64, piece->key, piece->first_row),
                                       .spec = piece->spec};
        entry.spec.shape.dims[0] = piece->rows;
        if (piece->rows > 0)
            DTF_PUSH(&entries, entry);
    }
    return dtf_safetensors_header(entries.items, entries.count, NULL, header);
}

static dtf_status check_finite(const dtf_checkpoint_piece *piece, int64_t offset, const float *values, size_t length) {
    size_t count = length / sizeof *values;
    size_t i = piece->spec.dtype != DTF_FLOAT32 || piece->frozen ? count : dtf_first_not_finite(values, count);
    if (i == count)
        return DTF_OK;
    int64_t row = piece->first_row + (offset + (int64_t)(i * sizeof *values)) / dtf_spec_row_bytes(&piece->spec);
    return dtf_fail(DTF_NOT_FINITE, "variable \"%s\" is not finite (%s in row %" PRId64 "%s%s), so it is not saved",
                    piece->variable, isnan(values[i]) ? "NaN" : "infinity", row, piece->slot[0] ? " of its slot " : "",
                    piece->slot);
}

typedef struct {
    const char *path;
    int fd;
    int64_t offset;
    void *block;
    dtf_checkpoint_source_fn *read;
    void *context;
} shard_writer;

static dtf_status write_piece(shard_writer *writer, const dtf_checkpoint_piece *piece, size_t index, json_t *records) {
    DTF_AUTO_FREE dtf_text checksums = {0};
    int64_t bytes = piece_bytes(piece);
    for (int64_t done = 0; done < bytes; done += DTF_CHECKPOINT_BLOCK_BYTES) {
        size_t length = (size_t)DTF_MIN(bytes - done, DTF_CHECKPOINT_BLOCK_BYTES);
        DTF_TRY(writer->read(writer->context, index, done, length, writer->block));
        DTF_TRY(check_finite(piece, done, writer->block, length));
        dtf_text_append(&checksums, dtf_checksum(writer->block, length).chars, DTF_CHECKSUM_DIGITS);
        DTF_TRY(dtf_write_all(writer->fd, writer->path, writer->block, length));
        // The disk starts on each full block at once, which leaves little for the last sync to wait for.
        if (length == DTF_CHECKPOINT_BLOCK_BYTES)
            sync_file_range(writer->fd, writer->offset + done, (off_t)length, SYNC_FILE_RANGE_WRITE);
    }
    if (json_array_append_new(records, dtf_manifest_piece(piece, writer->offset, dtf_text_get(&checksums))) != 0)
        return dtf_invalid("the names of tensor \"%s\" are not UTF-8", piece->key);
    writer->offset += bytes;
    return DTF_OK;
}

dtf_status dtf_checkpoint_write_shard(const char *staging, int shard, const dtf_checkpoint_piece *pieces, size_t count,
                                      dtf_checkpoint_source_fn *read, void *context, json_t **summary) {
    DTF_AUTO_FREE char *path = dtf_shard_path(staging, shard);
    DTF_AUTO_FREE dtf_text header = {0};
    DTF_TRY_IN(format_header(pieces, count, &header), "%s", path);
    int64_t bytes = (int64_t)header.length;
    for (size_t i = 0; i < count; i++)
        bytes += piece_bytes(&pieces[i]);
    json_auto_t *record = dtf_manifest_shard(shard, bytes, &header);

    // O_EXCL: a second writer of one shard must fail, and not write into the first one's file.
    DTF_CLEANUP(dtf_close_at) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
    DTF_AUTO_FREE void *block = dtf_realloc(NULL, DTF_CHECKPOINT_BLOCK_BYTES, 1);
    shard_writer writer = {path, fd, (int64_t)header.length, block, read, context};
    dtf_status status = dtf_write_all(fd, path, header.chars, header.length);
    for (size_t i = 0; !status && i < count; i++)
        status = write_piece(&writer, &pieces[i], i, json_object_get(record, "pieces"));
    if (!status && fsync(fd) != 0)
        status = dtf_fail_errno(DTF_FAILED, "cannot write %s", path);
    if (status)
        unlink(path);
    else
        *summary = json_incref(record);
    return status;
}
