#include "formats/parquet/footer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/headroom.h"
#include "formats/parquet/arrow_schema.h"

enum { MAGIC_BYTES = 4, TAIL_BYTES = 8 };

static dtf_status damaged(void) {
    return dtf_invalid("the footer is damaged");
}

static void read_chunk_details(dtf_thrift *in, dtf_thrift_field *parent, dtf_parquet_chunk *chunk) {
    int64_t dictionary = 0;
    for (dtf_thrift_field field = dtf_thrift_enter(in, parent); dtf_thrift_next(in, &field);) {
        if (field.id == 4)
            chunk->codec = dtf_thrift_int32(in, &field);
        else if (field.id == 5)
            chunk->entries = dtf_thrift_integer(in, &field);
        else if (field.id == 6)
            chunk->unpacked_bytes = dtf_thrift_integer(in, &field);
        else if (field.id == 7)
            chunk->bytes = dtf_thrift_integer(in, &field);
        else if (field.id == 9)
            chunk->offset = dtf_thrift_integer(in, &field);
        else if (field.id == 11)
            dictionary = dtf_thrift_integer(in, &field);
    }
    // Some writers give 0 for a dictionary that is absent.
    if (dictionary > 0 && dictionary < chunk->offset)
        chunk->offset = dictionary;
}

static dtf_parquet_chunk read_chunk(dtf_thrift *in) {
    dtf_parquet_chunk chunk = {0};
    for (dtf_thrift_field field = {0}; dtf_thrift_next(in, &field);) {
        size_t path_length = 0;
        if (field.id == 1)
            dtf_thrift_binary(in, &field, &path_length);
        else if (field.id == 3)
            read_chunk_details(in, &field, &chunk);
        chunk.elsewhere = chunk.elsewhere || path_length > 0;
        chunk.encrypted = chunk.encrypted || field.id == 8;
    }
    return chunk;
}

static dtf_status read_group(dtf_thrift *in, dtf_parquet_file *file) {
    DTF_AUTO_FREE dtf_parquet_chunk *chunks = NULL;
    int64_t rows = -1;
    for (dtf_thrift_field field = {0}; dtf_thrift_next(in, &field);) {
        if (field.id == 3)
            rows = dtf_thrift_integer(in, &field);
        if (field.id != 1)
            continue;
        if (chunks || dtf_thrift_structs(in, &field) != file->columns.leaves)
            return damaged();
        chunks = DTF_NEW_ARRAY(dtf_parquet_chunk, file->columns.leaves);
        for (size_t i = 0; i < file->columns.leaves; i++)
            chunks[i] = read_chunk(in);
    }
    if (in->failed || !chunks || rows < 0)
        return damaged();
    if (rows > DTF_PARQUET_MOST_VALUES - file->rows)
        return dtf_invalid("found more rows than the limit of %lld", DTF_PARQUET_MOST_VALUES);
    if (rows == 0)
        return DTF_OK;
    DTF_PUSH(&file->groups, (dtf_parquet_group){file->rows, rows, chunks});
    file->rows += rows;
    chunks = NULL;
    return DTF_OK;
}

static dtf_status read_groups(dtf_thrift *in, size_t count, dtf_parquet_file *file) {
    enum { GROUP_BYTES = 2 * sizeof(dtf_parquet_group) + 32 };
    if (!file->columns.items || (double)count * (double)file->columns.leaves > (double)(in->end - in->at))
        return damaged();
    DTF_TRY(dtf_check_headroom((double)count * (double)(file->columns.leaves * sizeof(dtf_parquet_chunk) + GROUP_BYTES),
                               "a footer of %zu row groups", count));
    for (size_t i = 0; i < count; i++)
        DTF_TRY(read_group(in, file));
    return DTF_OK;
}

typedef struct {
    const char *text;
    size_t length;
} metadata_text;

static bool is_key(metadata_text key, const char *wanted) {
    return key.length == strlen(wanted) && memcmp(key.text, wanted, key.length) == 0;
}

// Leaves alone those that are not there.
static void find_keys(dtf_thrift *in, size_t count, metadata_text *pandas, metadata_text *arrow) {
    for (size_t i = 0; i < count; i++) {
        metadata_text key = {"", 0}, value = {0};
        for (dtf_thrift_field field = {0}; dtf_thrift_next(in, &field);) {
            if (field.id == 1)
                key.text = dtf_thrift_binary(in, &field, &key.length);
            else if (field.id == 2)
                value.text = dtf_thrift_binary(in, &field, &value.length);
        }
        if (is_key(key, "pandas"))
            *pandas = value;
        else if (is_key(key, "ARROW:schema"))
            *arrow = value;
    }
}

static dtf_status read_footer(const uint8_t *bytes, size_t length, dtf_parquet_file *file) {
    dtf_thrift in = {.at = bytes, .end = bytes + length};
    metadata_text pandas = {0}, arrow = {0};
    bool has_groups = false;
    for (dtf_thrift_field field = {0}; dtf_thrift_next(&in, &field);) {
        if (field.id == 2 && !file->columns.items) {
            DTF_TRY(dtf_parquet_read_schema(&in, dtf_thrift_structs(&in, &field), &file->columns));
        } else if (field.id == 4 && !has_groups) {
            DTF_TRY(read_groups(&in, dtf_thrift_structs(&in, &field), file));
            has_groups = true;
        } else if (field.id == 5) {
            find_keys(&in, dtf_thrift_structs(&in, &field), &pandas, &arrow);
        } else if (field.id == 6) {
            size_t writer_length;
            const char *writer = dtf_thrift_binary(&in, &field, &writer_length);
            memcpy(file->created_by, writer, DTF_MIN(writer_length, sizeof file->created_by - 1));
        }
    }
    if (in.failed || !has_groups)
        return damaged();
    dtf_parquet_mark_indexes(&file->columns, pandas.text, pandas.length);
    dtf_parquet_mark_durations(&file->columns, arrow.text, arrow.length);
    return DTF_OK;
}

static dtf_status find_footer(dtf_parquet_file *file, int64_t file_bytes, uint32_t *length) {
    char head[MAGIC_BYTES] = "", tail[TAIL_BYTES] = "";
    if (file_bytes >= MAGIC_BYTES)
        DTF_TRY(dtf_read_at(file->fd, file->path, 0, head, sizeof head));
    if (file_bytes >= MAGIC_BYTES + TAIL_BYTES)
        DTF_TRY(dtf_read_at(file->fd, file->path, file_bytes - TAIL_BYTES, tail, sizeof tail));
    if (memcmp(head, "PARE", MAGIC_BYTES) == 0)
        return dtf_invalid("%s is encrypted; write it without encryption", file->path);
    if (memcmp(head, "\x1f\x8b", 2) == 0)
        return dtf_invalid("%s is gzipped, but Parquet is read in place; unpack it", file->path);
    if (memcmp(head, DTF_PARQUET_MAGIC, MAGIC_BYTES) != 0)
        return dtf_invalid("%s is not Parquet: it does not start with \"" DTF_PARQUET_MAGIC "\"", file->path);
    if (memcmp(tail + sizeof *length, DTF_PARQUET_MAGIC, MAGIC_BYTES) != 0)
        return dtf_invalid("%s is cut off, or still being written: it does not end with Parquet's footer", file->path);
    memcpy(length, tail, sizeof *length);
    file->footer_offset = file_bytes - TAIL_BYTES - *length;
    if (file->footer_offset < MAGIC_BYTES)
        return dtf_context(damaged(), "%s", file->path);
    if (*length > DTF_PARQUET_MOST_FOOTER_BYTES)
        return dtf_invalid("%s: the footer is %s, more than the limit of %s", file->path, dtf_bytes_text(*length).chars,
                           dtf_bytes_text(DTF_PARQUET_MOST_FOOTER_BYTES).chars);
    return dtf_check_headroom(*length, "the footer of %s", file->path);
}

dtf_status dtf_parquet_open(const char *path, dtf_parquet_file *file) {
    *file = (dtf_parquet_file){.path = path, .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    struct stat info;
    if (file->fd < 0 || fstat(file->fd, &info) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot read %s", path);
    uint32_t length = 0;
    DTF_TRY(find_footer(file, info.st_size, &length));
    DTF_AUTO_FREE uint8_t *footer = dtf_realloc(NULL, (size_t)length + 1, 1);
    DTF_TRY(dtf_read_at(file->fd, path, file->footer_offset, footer, length));
    return dtf_context(read_footer(footer, length, file), "%s", path);
}

void dtf_parquet_close(dtf_parquet_file *file) {
    if (file->path)
        dtf_close_at(&file->fd);
    DTF_EACH (group, &file->groups)
        free(group->chunks);
    free(file->groups.items);
    dtf_parquet_schema_free(&file->columns);
    *file = (dtf_parquet_file){0};
}
