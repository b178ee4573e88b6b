#include "formats/tensorflow/bundle_writer.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "formats/crc32c.h"
#include "formats/tensorflow/sorted_table.h"

enum { BLOCK_ELEMENTS = DTF_BLOCK_BYTES / sizeof(int64_t), FORMAT_VERSION = 1 };

struct dtf_tf_writer {
    char *prefix;
    int shards; // that the data file's name gives, which no older file has. The others hold nothing, and need not exist
    dtf_new_file *data;
    int64_t length;
    DTF_VEC(dtf_record) records;
};

int dtf_tf_type_of(dtf_dtype dtype) {
    static const int types[] = {[DTF_FLOAT32] = DTF_TF_FLOAT, [DTF_INT32] = DTF_TF_INT32, [DTF_INT64] = DTF_TF_INT64,
                                [DTF_UINT8] = DTF_TF_UINT8,   [DTF_BOOL] = DTF_TF_BOOL,   [DTF_STRING] = DTF_TF_STRING};
    return types[dtype];
}

dtf_status dtf_tf_writer_create(const char *prefix, dtf_tf_writer **out) {
    dtf_tf_writer *writer = DTF_NEW(dtf_tf_writer);
    writer->prefix = dtf_strdup(prefix);
    DTF_AUTO_FREE char *path = NULL;
    do {
        free(path);
        path = dtf_tf_shard_path(prefix, 0, ++writer->shards);
    } while (access(path, F_OK) == 0);
    DTF_PUSH(&writer->records, (dtf_record){0}); // the header's
    dtf_status status = dtf_new_file_open(path, &writer->data);
    if (status)
        dtf_tf_writer_abandon(writer);
    *out = status ? NULL : writer;
    return status;
}

void dtf_tf_writer_abandon(dtf_tf_writer *writer) {
    if (!writer)
        return;
    dtf_new_file_abandon(writer->data);
    DTF_EACH (record, &writer->records) {
        free(record->key.chars);
        free(record->value.chars);
    }
    free(writer->records.items);
    free(writer->prefix);
    free(writer);
}

// --- The index

static dtf_text packed(const ProtobufCMessage *message) {
    size_t length = protobuf_c_message_get_packed_size(message);
    dtf_text text = {dtf_calloc(length + 1, 1), length, length + 1};
    protobuf_c_message_pack(message, (uint8_t *)text.chars);
    return text;
}

// `slice` is NULL for the record under the tensor's own key.
static void add_record(dtf_tf_writer *writer, const dtf_tf_entry *entry, const dtf_tf_slice *slice,
                       Tf__BundleEntry record) {
    const dtf_shape *shape = slice ? &slice->shape : &entry->spec.shape;
    Tf__Shape__Axis axes[DTF_MAX_RANK], *pointers[DTF_MAX_RANK];
    for (int i = 0; i < shape->rank; i++) {
        tf__shape__axis__init(pointers[i] = &axes[i]);
        axes[i].size = shape->dims[i];
    }
    Tf__Shape stated = TF__SHAPE__INIT;
    stated.n_axes = (size_t)shape->rank, stated.axes = pointers;
    record.dtype = entry->type, record.shape = &stated;
    dtf_text key = {0};
    if (slice)
        dtf_tf_slice_key(entry->key, slice, &key);
    else
        dtf_text_printf(&key, "%s", entry->key);
    DTF_PUSH(&writer->records, (dtf_record){key, packed(&record.base)});
}

// Of the bytes from `offset` to the data's end.
static void record_bytes(dtf_tf_writer *writer, const dtf_tf_entry *entry, const dtf_tf_slice *slice, int64_t offset,
                         uint32_t checksum) {
    Tf__BundleEntry record = TF__BUNDLE_ENTRY__INIT;
    record.offset = offset, record.size = writer->length - offset, record.checksum = checksum;
    add_record(writer, entry, entry->partitioned ? slice : NULL, record);
}

static Tf__BundleEntry__Slice *describe_slice(const dtf_tf_slice *slice, dtf_arena *arena) {
    Tf__BundleEntry__Slice *box = DTF_ARENA_ARRAY(arena, Tf__BundleEntry__Slice, 1);
    tf__bundle_entry__slice__init(box);
    box->n_extents = (size_t)slice->shape.rank;
    box->extents = DTF_ARENA_ARRAY(arena, Tf__BundleEntry__Extent *, DTF_MAX_RANK);
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        Tf__BundleEntry__Extent *extent = box->extents[axis] = DTF_ARENA_ARRAY(arena, Tf__BundleEntry__Extent, 1);
        tf__bundle_entry__extent__init(extent);
        extent->start = slice->start[axis], extent->length = slice->shape.dims[axis];
        if (!(slice->unbounded >> axis & 1))
            extent->bound_case = TF__BUNDLE_ENTRY__EXTENT__BOUND_LENGTH;
    }
    return box;
}

static void record_slices(dtf_tf_writer *writer, const dtf_tf_entry *entry) {
    if (!entry->partitioned)
        return;
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    Tf__BundleEntry record = TF__BUNDLE_ENTRY__INIT;
    record.slices = DTF_ARENA_ARRAY(&arena, Tf__BundleEntry__Slice *, entry->slice_count);
    for (; record.n_slices < entry->slice_count; record.n_slices++)
        record.slices[record.n_slices] = describe_slice(&entry->slices[record.n_slices], &arena);
    add_record(writer, entry, NULL, record);
}

static dtf_status write_index(dtf_tf_writer *writer, json_t *metadata) {
    DTF_CLEANUP(dtf_arena_free) dtf_arena arena = {0};
    Tf__BundleHeader header = TF__BUNDLE_HEADER__INIT;
    Tf__BundleHeader__Version version = TF__BUNDLE_HEADER__VERSION__INIT;
    version.producer = FORMAT_VERSION;
    header.shards = writer->shards, header.version = &version;
    header.metadata = DTF_ARENA_ARRAY(&arena, Tf__TextEntry *, json_object_size(metadata) + 1);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        Tf__TextEntry *entry = header.metadata[header.n_metadata++] = DTF_ARENA_ARRAY(&arena, Tf__TextEntry, 1);
        tf__text_entry__init(entry);
        entry->key = dtf_arena_strdup(&arena, key), entry->value = dtf_arena_strdup(&arena, json_string_value(value));
    }
    free(writer->records.items[0].value.chars);
    writer->records.items[0].value = packed(&header.base);
    DTF_AUTO_FREE dtf_text file = {0};
    DTF_AUTO_FREE char *path = dtf_format("%s.index", writer->prefix);
    dtf_sorted_table_write(writer->records.items, writer->records.count, &file);
    return dtf_write_file(path, file.chars, file.length);
}

// The index is the commit. After it the older data's name is free, and a second commit moves this data there.
static dtf_status commit(dtf_tf_writer *writer, json_t *metadata) {
    dtf_status status = dtf_new_file_finish(writer->data);
    writer->data = NULL;
    DTF_TRY(status);
    DTF_TRY(write_index(writer, metadata));
    DTF_AUTO_FREE char *path = dtf_tf_shard_path(writer->prefix, 0, writer->shards);
    DTF_AUTO_FREE char *usual = dtf_tf_shard_path(writer->prefix, 0, 1);
    dtf_tf_remove_other_shards(writer->prefix, writer->shards);
    if (writer->shards == 1 || link(path, usual) != 0) // the checkpoint is whole under either name
        return DTF_OK;
    writer->shards = 1;
    DTF_TRY(write_index(writer, metadata));
    unlink(path);
    return DTF_OK;
}

dtf_status dtf_tf_writer_finish(dtf_tf_writer *writer, json_t *metadata) {
    dtf_status status = commit(writer, metadata);
    dtf_tf_writer_abandon(writer);
    return status;
}

// --- The data

static dtf_status append(void *context, int64_t offset, const void *bytes, size_t length) {
    (void)offset;
    dtf_tf_writer *writer = context;
    writer->length += (int64_t)length;
    return dtf_new_file_write(writer->data, bytes, length);
}

dtf_status dtf_tf_writer_copy(dtf_tf_writer *writer, const dtf_tf_bundle *bundle, const dtf_tf_entry *entry) {
    for (const dtf_tf_slice *slice = entry->slices; slice < entry->slices + entry->slice_count; slice++) {
        int64_t offset = writer->length;
        DTF_TRY(dtf_tf_bundle_stream_stored(bundle, entry, slice, append, writer));
        record_bytes(writer, entry, slice, offset, slice->checksum);
    }
    record_slices(writer, entry);
    return DTF_OK;
}

// Both round to the nearest, and a tie to the even one.
static uint16_t to_float16(float value) {
    float size = fabsf(value);
    int exponent = size < 0x1p-14F ? -14 : ilogbf(size);
    int bits = isnan(value)    ? 0x7e00
               : size >= 65520 ? 0x7c00
                               : ((exponent + 14) << 10) + (int)nearbyintf(ldexpf(size, 10 - exponent));
    return (uint16_t)(bits | (signbit(value) ? 0x8000 : 0));
}

static uint16_t to_bfloat16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static dtf_status store_reals(dtf_number_type type, const float *values, int64_t count, void *out) {
    for (int64_t i = 0; i < count; i++) {
        if (type == DTF_NUMBER_F64) {
            ((double *)out)[i] = (double)values[i];
            continue;
        }
        uint16_t bits = ((uint16_t *)out)[i] = type == DTF_NUMBER_F16 ? to_float16(values[i]) : to_bfloat16(values[i]);
        if ((bits & 0x7fff) == (type == DTF_NUMBER_F16 ? 0x7c00 : 0x7f80) && isfinite(values[i]))
            return dtf_fail(DTF_NOT_FINITE, "%g is too large for %s, so nothing is exported", (double)values[i],
                            dtf_number_names[type]);
    }
    return DTF_OK;
}

// An integer's type is at most as wide as its dtype, so it is the low bytes.
static dtf_status store_integers(dtf_number_type type, dtf_dtype dtype, const char *values, int64_t count, char *out) {
    size_t size = dtf_number_size(type), given_size = dtf_dtype_size(dtype);
    for (size_t i = 0; i < (size_t)count; i++) {
        int64_t given, stored;
        memcpy(out + i * size, values + i * given_size, size);
        dtf_numbers_convert(dtf_number_type_of(dtype), values + i * given_size, 1, DTF_INT64, &given);
        dtf_numbers_convert(type, out + i * size, 1, DTF_INT64, &stored);
        if (given != stored || (type == DTF_NUMBER_U64 && given < 0))
            return dtf_fail(DTF_FAILED, "%lld does not fit %s, so nothing is exported", (long long)given,
                            dtf_number_names[type]);
    }
    return DTF_OK;
}

// Packs the slice's elements, from `done` on, at the front of a block of the whole tensor. Gives their count.
static int64_t keep_own(const dtf_tf_entry *form, const dtf_tf_slice *slice, int64_t done, int64_t first, int64_t count,
                        char *block) {
    int64_t size = (int64_t)dtf_dtype_size(form->spec.dtype), run;
    int64_t end = dtf_tf_slice_count_before(slice, &form->spec.shape, first + count);
    for (int64_t i = done; end - done < count && i < end; i += run) {
        int64_t place = dtf_tf_slice_locate(slice, &form->spec.shape, i, &run) - first;
        memmove(block + (i - done) * size, block + place * size, (size_t)(DTF_MIN(run, end - i) * size));
    }
    return end - done;
}

static dtf_status add_slice(dtf_tf_writer *writer, const dtf_tf_entry *form, const dtf_tf_slice *slice,
                            dtf_tf_fill_fn *fill, void *context) {
    dtf_dtype dtype = form->spec.dtype;
    dtf_number_type type = dtf_number_type_of(dtype);
    dtf_tf_number_type(form->type, &type);
    bool as_it_is = type == dtf_number_type_of(dtype);
    int64_t count = dtf_shape_count(&slice->shape), size = (int64_t)dtf_dtype_size(dtype), offset = writer->length, run;
    int64_t end = count ? dtf_tf_slice_locate(slice, &form->spec.shape, count - 1, &run) + 1 : 0;
    DTF_AUTO_FREE void *block = dtf_realloc(NULL, (size_t)DTF_MIN(end, BLOCK_ELEMENTS) + 1, sizeof(int64_t));
    DTF_AUTO_FREE void *stored = dtf_realloc(NULL, (size_t)DTF_MIN(end, BLOCK_ELEMENTS) + 1, sizeof(int64_t));
    uint32_t crc = 0;
    for (int64_t done = 0, own; done < count; done += own) {
        int64_t first = dtf_tf_slice_locate(slice, &form->spec.shape, done, &run);
        int64_t now = DTF_MIN(end - first, BLOCK_ELEMENTS);
        DTF_TRY(fill(context, first * size, now * size, block));
        own = keep_own(form, slice, done, first, now, block);
        if (!as_it_is)
            DTF_TRY_IN(dtype == DTF_FLOAT32 ? store_reals(type, block, own, stored)
                                            : store_integers(type, dtype, block, own, stored),
                       "tensor \"%s\"", form->key);
        size_t length = (size_t)own * dtf_number_size(type);
        crc = dtf_crc32c(crc, as_it_is ? block : stored, length);
        DTF_TRY(append(writer, 0, as_it_is ? block : stored, length));
    }
    record_bytes(writer, form, slice, offset, dtf_crc32c_masked(crc));
    return DTF_OK;
}

dtf_status dtf_tf_writer_add(dtf_tf_writer *writer, const dtf_tf_entry *form, dtf_tf_fill_fn *fill, void *context) {
    if (!form->partitioned)
        return add_slice(writer, form, &(dtf_tf_slice){.shape = form->spec.shape}, fill, context);
    for (size_t i = 0; i < form->slice_count; i++)
        DTF_TRY(add_slice(writer, form, &form->slices[i], fill, context));
    record_slices(writer, form);
    return DTF_OK;
}
