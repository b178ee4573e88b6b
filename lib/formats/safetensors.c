#include "formats/safetensors.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/headroom.h"
#include "base/json.h"
#include "base/memory.h"

#define METADATA_KEY "__metadata__"

enum { LONGEST_HEADER = 100000000, MOST_HEADER_MEMORY = 2000000000, CONVERSION_BYTES = 1 << 14 };

// Indexed by dtf_number_type.
static const char *const type_names[] = {"BOOL", "I8",  "U8",  "I16",  "U16", "I32", "U32",
                                         "I64",  "U64", "F16", "BF16", "F32", "F64", NULL};

static int64_t stored_bytes(const dtf_safetensors_entry *entry) {
    return dtf_shape_count(&entry->spec.shape) * (int64_t)dtf_number_size(entry->stored);
}

static dtf_status parse_entry(json_t *json, int64_t data_start, dtf_safetensors_entry *entry) {
    typedef struct {
        dtf_number_type dtype;
        dtf_ints shape, data_offsets;
    } entry_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(entry_fields, dtype, CHOICE), .required = true, .choices = type_names},
        {DTF_FIELD(entry_fields, shape, INTS), .required = true, .max = INFINITY},
        {DTF_FIELD(entry_fields, data_offsets, INTS), .required = true, .max = 0x1p60},
        {0},
    };
    entry_fields read;
    DTF_TRY(dtf_fields_parse(fields, json, &read));
    entry->stored = read.dtype;
    entry->spec.dtype = dtf_number_dtype(read.dtype);
    DTF_TRY(dtf_shape_from_ints(&read.shape, &entry->spec.shape));
    DTF_TRY(dtf_spec_check(&entry->spec));
    const int64_t *offsets = read.data_offsets.values;
    if (read.data_offsets.count != 2 || offsets[1] - offsets[0] != stored_bytes(entry))
        return dtf_invalid("expected \"data_offsets\" to be two numbers %" PRId64 " apart, for %s %s",
                           stored_bytes(entry), type_names[read.dtype], dtf_shape_text(&entry->spec.shape).chars);
    entry->offset = data_start + offsets[0];
    return DTF_OK;
}

static dtf_status check_metadata(json_t *metadata) {
    bool strings = json_is_object(metadata);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value)
        strings = strings && json_is_string(value);
    return strings || !metadata ? DTF_OK : dtf_invalid("expected \"" METADATA_KEY "\" to be an object of strings");
}

static int by_place(const void *left, const void *right) {
    const dtf_safetensors_entry *a = left, *b = right;
    int64_t difference = a->offset != b->offset ? a->offset - b->offset : stored_bytes(a) - stored_bytes(b);
    return difference ? (difference > 0) - (difference < 0) : strcmp(a->name, b->name);
}

static dtf_status parse_entries(dtf_safetensors *file, int64_t data_start, int64_t file_bytes) {
    file->entries = DTF_NEW_ARRAY(dtf_safetensors_entry, json_object_size(file->header));
    const char *name;
    json_t *value;
    json_object_foreach (file->header, name, value) {
        if (strcmp(name, METADATA_KEY) == 0) {
            file->metadata = json_is_null(value) ? NULL : value;
            continue;
        }
        file->entries[file->count].name = name;
        DTF_TRY_IN(parse_entry(value, data_start, &file->entries[file->count++]), "tensor \"%s\"", name);
    }
    DTF_TRY(check_metadata(file->metadata));
    qsort(file->entries, file->count, sizeof *file->entries, by_place);
    int64_t end = data_start;
    for (size_t i = 0; i < file->count; i++) {
        dtf_safetensors_entry *entry = &file->entries[i];
        if (entry->offset != end)
            return dtf_invalid("tensor \"%s\" starts at byte %" PRId64 ", expected %" PRId64 ", with no gap or overlap",
                               entry->name, entry->offset, end);
        end += stored_bytes(entry);
        dtf_map_put(&file->by_name, entry->name, entry);
    }
    if (end != file_bytes)
        return dtf_invalid("the file is %s: found %" PRId64 " bytes, expected %" PRId64,
                           end > file_bytes ? "cut off" : "too long", file_bytes, end);
    return DTF_OK;
}

static dtf_status load(dtf_safetensors *file) {
    struct stat info;
    file->fd = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->fd < 0 || fstat(file->fd, &info) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open %s", file->path);
    if (!S_ISREG(info.st_mode))
        return dtf_invalid("%s is not a regular file; expected a safetensors file", file->path);
    uint64_t length = 0;
    if (info.st_size >= (off_t)sizeof length)
        DTF_TRY(dtf_read_at(file->fd, file->path, 0, &length, sizeof length));
    if (length < 2 || length > LONGEST_HEADER)
        return dtf_invalid("%s is not a safetensors file: it does not start with a header's length", file->path);
    int64_t data_start = (int64_t)(sizeof length + length);
    if (data_start > info.st_size)
        return dtf_invalid("%s is cut off in its header, or is not a safetensors file", file->path);
    DTF_TRY(dtf_check_headroom((double)length, "%s: the safetensors header", file->path));
    DTF_AUTO_FREE char *text = dtf_calloc(length, 1);
    DTF_TRY(dtf_read_at(file->fd, file->path, sizeof length, text, length));
    DTF_TRY_IN(dtf_json_parse(text, length, MOST_HEADER_MEMORY, &file->header), "%s: the safetensors header",
               file->path);
    if (!json_is_object(file->header))
        return dtf_invalid("%s: the safetensors header is not a JSON object", file->path);
    return dtf_context(parse_entries(file, data_start, info.st_size), "%s", file->path);
}

dtf_status dtf_safetensors_open(const char *path, dtf_safetensors **out) {
    dtf_safetensors *file = DTF_NEW(dtf_safetensors);
    file->path = dtf_strdup(path);
    dtf_status status = load(file);
    if (status)
        dtf_safetensors_close(file);
    else
        *out = file;
    return status;
}

void dtf_safetensors_close(dtf_safetensors *file) {
    if (!file)
        return;
    dtf_close_at(&file->fd);
    dtf_map_free(&file->by_name);
    json_decref(file->header);
    free(file->entries);
    free(file->path);
    free(file);
}

const dtf_safetensors_entry *dtf_safetensors_find(const dtf_safetensors *file, const char *name) {
    return dtf_map_get(&file->by_name, name);
}

dtf_status dtf_safetensors_read(const dtf_safetensors *file, const dtf_safetensors_entry *entry, int64_t offset,
                                int64_t length, void *out) {
    dtf_dtype dtype = entry->spec.dtype;
    int64_t size = (int64_t)dtf_dtype_size(dtype), stored_size = (int64_t)dtf_number_size(entry->stored);
    if (offset < 0 || length < 0 || length > dtf_spec_bytes(&entry->spec) - offset || offset % size || length % size)
        return dtf_invalid("%s: tensor \"%s\", %s, has no %" PRId64 " bytes at %" PRId64, file->path, entry->name,
                           dtf_spec_text(&entry->spec).chars, length, offset);
    if (entry->stored == dtf_number_type_of(dtype) && dtype != DTF_BOOL)
        return dtf_read_at(file->fd, file->path, entry->offset + offset, out, (size_t)length);
    char stored[CONVERSION_BYTES];
    for (int64_t done = 0, total = length / size; done < total;) {
        int64_t count = DTF_MIN(total - done, CONVERSION_BYTES / stored_size), first = offset / size + done, bad = 0;
        DTF_TRY(dtf_read_at(file->fd, file->path, entry->offset + first * stored_size, stored,
                            (size_t)(count * stored_size)));
        DTF_TRY_IN(dtf_numbers_check(entry->stored, stored, count, dtype, &bad), "%s: tensor \"%s\", element %" PRId64,
                   file->path, entry->name, first + bad);
        dtf_numbers_convert(entry->stored, stored, count, dtype, (char *)out + done * size);
        done += count;
    }
    return DTF_OK;
}

dtf_status dtf_safetensors_header(const dtf_safetensors_entry *entries, size_t count, json_t *metadata,
                                  dtf_text *header) {
    DTF_TRY(check_metadata(metadata));
    json_auto_t *json = json_object();
    if (metadata)
        json_object_set(json, METADATA_KEY, metadata);
    int64_t offset = 0;
    for (const dtf_safetensors_entry *entry = entries; entry != entries + count; entry++) {
        json_t *shape = dtf_shape_to_json(&entry->spec.shape);
        if (entry->spec.dtype == DTF_STRING)
            json_array_append_new(shape, json_integer(entry->spec.text_width));
        json_int_t begin = offset, end = offset += dtf_spec_bytes(&entry->spec);
        json_auto_t *fields =
            json_pack("{s:s, s:o, s:[I, I]}", "dtype", type_names[dtf_number_type_of(entry->spec.dtype)], "shape",
                      shape, "data_offsets", begin, end);
        if (strcmp(entry->name, METADATA_KEY) == 0 || json_object_get(json, entry->name) ||
            json_object_set(json, entry->name, fields) != 0)
            return dtf_invalid("the name \"%s\" is taken, or is not UTF-8", entry->name);
    }
    DTF_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);
    uint64_t length = text ? (strlen(text) + 7) / 8 * 8 : 0;
    if (!text || length > LONGEST_HEADER)
        return dtf_invalid("the names of %zu tensors are too many for a safetensors header", count);
    dtf_text_append(header, (const char *)&length, sizeof length);
    dtf_text_printf(header, "%-*s", (int)length, text);
    return DTF_OK;
}

struct dtf_safetensors_writer {
    dtf_new_file *output;
    int64_t bytes, bytes_written;
};

dtf_status dtf_safetensors_create(const char *path, const dtf_safetensors_entry *entries, size_t count,
                                  json_t *metadata, dtf_safetensors_writer **out) {
    DTF_AUTO_FREE dtf_text header = {0};
    DTF_TRY_IN(dtf_safetensors_header(entries, count, metadata, &header), "%s", path);
    dtf_safetensors_writer *writer = DTF_NEW(dtf_safetensors_writer);
    for (size_t i = 0; i < count; i++)
        writer->bytes += dtf_spec_bytes(&entries[i].spec);
    dtf_status status = dtf_new_file_open(path, &writer->output);
    if (!status)
        status = dtf_new_file_write(writer->output, header.chars, header.length);
    if (status)
        dtf_safetensors_abandon(writer);
    else
        *out = writer;
    return status;
}

dtf_status dtf_safetensors_append(dtf_safetensors_writer *writer, const void *bytes, size_t length) {
    writer->bytes_written += (int64_t)length;
    return dtf_new_file_write(writer->output, bytes, length);
}

dtf_status dtf_safetensors_finish(dtf_safetensors_writer *writer) {
    dtf_status status =
        dtf_new_file_finish_counted(writer->output, "bytes of tensors", writer->bytes_written, writer->bytes);
    free(writer);
    return status;
}

void dtf_safetensors_abandon(dtf_safetensors_writer *writer) {
    if (!writer)
        return;
    dtf_new_file_abandon(writer->output);
    free(writer);
}
