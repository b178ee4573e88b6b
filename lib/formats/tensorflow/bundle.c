#include "formats/tensorflow/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/headroom.h"
#include "formats/protobuf.h"
#include "formats/tensorflow/sorted_table.h"

// The most that protobuf-c makes of a byte.
enum { UNPACKED_BYTES = 64, FORMAT_VERSION = 1 };

typedef struct {
    dtf_text key;
    Tf__BundleEntry *entry;
    bool used; // as a slice
} record;

typedef struct {
    dtf_tf_bundle *bundle;
    DTF_VEC(record) records;
    dtf_growth growth;
} index_reader;

static void index_reader_free(index_reader *reader) {
    DTF_EACH (each, &reader->records) {
        free(each->key.chars);
        tf__bundle_entry__free_unpacked(each->entry, NULL);
    }
    free(reader->records.items);
}

static dtf_status use_header(dtf_tf_bundle *bundle, const Tf__BundleHeader *header) {
    if (header->big_endian)
        return dtf_invalid("it was written on a big-endian machine; save it again on a little-endian one");
    if (header->version && header->version->min_consumer > FORMAT_VERSION)
        return dtf_invalid("it needs a reader of version %d of the format, and dtf's is of version %d",
                           header->version->min_consumer, FORMAT_VERSION);
    if (header->shards < 1 || header->shards > DTF_TF_MAX_SHARDS)
        return dtf_invalid("it has %d shards, expected 1 to %d", header->shards, DTF_TF_MAX_SHARDS);
    bundle->shard_count = header->shards;
    bundle->shards = DTF_NEW_ARRAY(struct dtf_tf_shard, header->shards);
    for (int i = 0; i < header->shards; i++)
        bundle->shards[i] = (struct dtf_tf_shard){dtf_tf_shard_path(bundle->prefix, i, header->shards), -1};
    bundle->metadata = header->n_metadata ? json_object() : NULL;
    for (size_t i = 0; i < header->n_metadata; i++)
        if (json_object_set_new(bundle->metadata, header->metadata[i]->key, json_string(header->metadata[i]->value)))
            return dtf_invalid("the file is damaged: its metadata is not UTF-8");
    return DTF_OK;
}

static dtf_status take_record(void *context, const dtf_text *key, const uint8_t *value, size_t length) {
    index_reader *reader = context;
    DTF_TRY(dtf_grow(&reader->growth, (double)(UNPACKED_BYTES * length + 2 * key->length), "the index"));
    if (!reader->bundle->shards) {
        Tf__BundleHeader *header = key->length ? NULL : tf__bundle_header__unpack(NULL, length, value);
        if (!header)
            return dtf_invalid("the file is not the index of a TensorFlow checkpoint: it has no header");
        dtf_status status = use_header(reader->bundle, header);
        tf__bundle_header__free_unpacked(header, NULL);
        return status;
    }
    if (reader->records.count == DTF_TF_MAX_ENTRIES)
        return dtf_invalid("it has more than %d tensors and slices", DTF_TF_MAX_ENTRIES);
    record found = {.entry = tf__bundle_entry__unpack(NULL, length, value)};
    if (!found.entry)
        return dtf_invalid("tensor \"%s\": the file is damaged: the entry cannot be read", key->chars + !*key->chars);
    dtf_text_append(&found.key, key->chars, key->length);
    DTF_PUSH(&reader->records, found);
    return DTF_OK;
}

// Whatever the type, the count of its elements is within the limit.
static dtf_status read_spec(const Tf__BundleEntry *stored, dtf_spec *spec, bool *is_number) {
    dtf_dtype dtype;
    *is_number = dtf_tf_dtype(stored->dtype, &dtype);
    return dtf_tf_spec(*is_number ? stored->dtype : DTF_TF_BOOL, stored->shape, spec);
}

static dtf_status place_slice(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, const Tf__BundleEntry *stored,
                              dtf_tf_slice *slice) {
    dtf_spec spec;
    bool is_number;
    dtf_number_type type;
    int64_t end;
    DTF_TRY(read_spec(stored, &spec, &is_number));
    if (stored->dtype != entry->type || !dtf_shape_equal(&spec.shape, &slice->shape))
        return dtf_invalid("the file is damaged: a slice is %s %s, expected %s %s",
                           dtf_tf_type_name(stored->dtype).chars, dtf_shape_text(&spec.shape).chars,
                           dtf_tf_type_name(entry->type).chars, dtf_shape_text(&slice->shape).chars);
    if (stored->shard < 0 || stored->shard >= bundle->shard_count || stored->offset < 0 || stored->size < 0 ||
        !dtf_checked_add(stored->offset, stored->size, &end))
        return dtf_invalid("the file is damaged: the bytes are in no shard");
    if (dtf_tf_number_type(entry->type, &type) &&
        stored->size != dtf_shape_count(&spec.shape) * (int64_t)dtf_number_size(type))
        return dtf_invalid("the file is damaged: %" PRId64 " bytes do not fit %s %s", stored->size,
                           dtf_tf_type_name(entry->type).chars, dtf_shape_text(&spec.shape).chars);
    slice->shard = stored->shard, slice->offset = stored->offset, slice->size = stored->size;
    slice->checksum = stored->checksum;
    return DTF_OK;
}

static int compare_to_record(const void *key, const void *each) {
    return dtf_compare_keys(key, &((const record *)each)->key);
}

static dtf_status read_slice(index_reader *reader, const dtf_tf_entry *entry, const Tf__BundleEntry__Slice *box,
                             dtf_tf_slice *slice) {
    const dtf_shape *whole = &entry->spec.shape;
    slice->shape = *whole;
    bool inside = box->n_extents == (size_t)whole->rank;
    for (int axis = 0; inside && axis < whole->rank; axis++) {
        const Tf__BundleEntry__Extent *extent = box->extents[axis];
        bool bounded = extent->bound_case == TF__BUNDLE_ENTRY__EXTENT__BOUND_LENGTH;
        int64_t length = bounded ? extent->length : whole->dims[axis];
        slice->unbounded |= (unsigned)!bounded << axis;
        slice->start[axis] = extent->start, slice->shape.dims[axis] = length;
        inside = extent->start >= 0 && length >= 0 && length <= whole->dims[axis] - extent->start;
    }
    if (!inside)
        return dtf_invalid("the file is damaged: a slice lies outside its shape, %s", dtf_shape_text(whole).chars);
    DTF_AUTO_FREE dtf_text key = {0};
    dtf_tf_slice_key(entry->key, slice, &key);
    record *found = bsearch(&key, reader->records.items, reader->records.count, sizeof(record), compare_to_record);
    if (!found || found->used)
        return dtf_invalid("the file is damaged: a slice is %s", found ? "listed twice" : "missing");
    found->used = true;
    return place_slice(reader->bundle, entry, found->entry, slice);
}

static int compare_slices(const void *a, const void *b) {
    const dtf_tf_slice *x = a, *y = b;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (x->start[axis] != y->start[axis])
            return x->start[axis] < y->start[axis] ? -1 : 1;
    return 0;
}

static bool overlap(const dtf_tf_slice *a, const dtf_tf_slice *b) {
    for (int axis = 0; axis < a->shape.rank; axis++)
        if (DTF_MAX(a->start[axis], b->start[axis]) >=
            DTF_MIN(a->start[axis] + a->shape.dims[axis], b->start[axis] + b->shape.dims[axis]))
            return false;
    return true;
}

static dtf_status check_tiling(dtf_tf_entry *entry) {
    int64_t covered = 0;
    for (const dtf_tf_slice *a = entry->slices, *end = a + entry->slice_count; a < end; a++) {
        for (const dtf_tf_slice *b = a + 1; b < end && b->start[0] <= a->start[0] + a->shape.dims[0]; b++)
            if (overlap(a, b))
                return dtf_invalid("two of its slices overlap");
        covered += dtf_shape_count(&a->shape);
    }
    entry->has_gaps = covered < dtf_shape_count(&entry->spec.shape);
    return DTF_OK;
}

static dtf_status read_entry(index_reader *reader, const Tf__BundleEntry *stored, dtf_tf_entry *entry) {
    DTF_TRY(read_spec(stored, &entry->spec, &entry->is_number));
    if (stored->n_slices > DTF_TF_MAX_SLICES)
        return dtf_invalid("it has more than %d slices", DTF_TF_MAX_SLICES);
    entry->type = stored->dtype;
    entry->partitioned = stored->n_slices;
    entry->slice_count = DTF_MAX(stored->n_slices, 1);
    entry->slices = DTF_ARENA_ARRAY(&reader->bundle->arena, dtf_tf_slice, entry->slice_count);
    entry->slices->shape = entry->spec.shape;
    if (!entry->partitioned)
        return place_slice(reader->bundle, entry, stored, entry->slices);
    for (size_t i = 0; i < entry->slice_count; i++)
        DTF_TRY(read_slice(reader, entry, stored->slices[i], &entry->slices[i]));
    qsort(entry->slices, entry->slice_count, sizeof *entry->slices, compare_slices);
    return check_tiling(entry);
}

static dtf_status read_index(dtf_tf_bundle *bundle, const dtf_text *file) {
    DTF_CLEANUP(index_reader_free) index_reader reader = {.bundle = bundle};
    DTF_TRY(dtf_sorted_table_read(file, take_record, &reader));
    if (!bundle->shards)
        return dtf_invalid("the file is not the index of a TensorFlow checkpoint: it is an empty table");
    bundle->entries = DTF_ARENA_ARRAY(&bundle->arena, dtf_tf_entry, reader.records.count + 1);
    DTF_EACH (each, &reader.records) {
        if (!*each->key.chars)
            continue;
        if (strlen(each->key.chars) != each->key.length)
            return dtf_invalid("tensor \"%s\": its key has a zero byte", each->key.chars);
        dtf_tf_entry *entry = &bundle->entries[bundle->count++];
        *entry = (dtf_tf_entry){.key = dtf_arena_strdup(&bundle->arena, each->key.chars), .object = -1};
        DTF_TRY_IN(read_entry(&reader, each->entry, entry), "tensor \"%s\"", entry->key);
        dtf_map_put(&bundle->by_key, entry->key, entry);
    }
    return DTF_OK;
}

static dtf_status refuse_pointer(int fd) {
    const char *other = dtf_protobuf_impostor(fd);
    return other && strstr(other, "Git LFS") ? dtf_invalid("the file is %s", other) : DTF_OK;
}

static dtf_status open_slice(dtf_tf_bundle *bundle, const dtf_tf_slice *slice) {
    struct dtf_tf_shard *shard = &bundle->shards[slice->shard];
    struct stat facts;
    if ((shard->fd < 0 && (shard->fd = open(shard->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0) ||
        fstat(shard->fd, &facts) != 0)
        return dtf_fail_errno(DTF_INVALID, "cannot open the file");
    if (slice->offset + slice->size <= facts.st_size)
        return DTF_OK;
    DTF_TRY(refuse_pointer(shard->fd));
    return dtf_invalid("the file is cut off: it has %" PRId64 " bytes, and the tensor ends at byte %" PRId64,
                       (int64_t)facts.st_size, slice->offset + slice->size);
}

static dtf_status link_object(dtf_tf_bundle *bundle, size_t number) {
    const Tf__CheckpointObjects__Object *object = bundle->objects->objects[number];
    size_t count = bundle->objects->n_objects;
    bool fits = true;
    for (size_t i = 0; i < object->n_children; i++)
        fits &= (size_t)object->children[i]->object < count;
    for (size_t i = 0; i < object->n_slots; i++)
        fits &= (size_t)object->slots[i]->variable < count && (size_t)object->slots[i]->slot < count;
    for (size_t i = 0; i < object->n_attributes; i++) {
        const Tf__CheckpointObjects__Attribute *attribute = object->attributes[i];
        dtf_tf_entry *entry = dtf_map_get(&bundle->by_key, attribute->key);
        if (entry && entry->object < 0)
            entry->object = (int)number, entry->name = *attribute->full_name ? attribute->full_name : NULL;
    }
    return fits ? DTF_OK : dtf_invalid("the file is damaged: object %zu refers to one that it lacks", number);
}

static dtf_status link_objects(dtf_tf_bundle *bundle, const dtf_text *packed) {
    DTF_TRY(dtf_check_headroom((double)packed->length * UNPACKED_BYTES, "the object graph"));
    bundle->objects = tf__checkpoint_objects__unpack(NULL, packed->length, (const uint8_t *)dtf_text_get(packed));
    if (!bundle->objects || !bundle->objects->n_objects)
        return dtf_invalid("the file is damaged: this is no object graph");
    for (size_t i = 0; i < bundle->objects->n_objects; i++)
        DTF_TRY(link_object(bundle, i));
    return DTF_OK;
}

static dtf_status load(dtf_tf_bundle *bundle) {
    DTF_AUTO_FREE char *index = dtf_format("%s.index", bundle->prefix);
    DTF_AUTO_FREE dtf_text file = {0}, packed = {0};
    DTF_TRY(dtf_read_file(index, DTF_SORTED_TABLE_MAX_BYTES, &file));
    DTF_CLEANUP(dtf_close_at) int fd = open(index, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    DTF_TRY_IN(refuse_pointer(fd), "%s", index);
    DTF_TRY_IN(read_index(bundle, &file), "%s", index);
    for (const dtf_tf_entry *entry = bundle->entries; entry < bundle->entries + bundle->count; entry++)
        for (const dtf_tf_slice *slice = entry->slices; slice < entry->slices + entry->slice_count; slice++)
            DTF_TRY_IN(open_slice(bundle, slice), "%s: tensor \"%s\"", bundle->shards[slice->shard].path, entry->key);
    const dtf_tf_entry *objects = dtf_tf_bundle_find(bundle, DTF_TF_OBJECTS_KEY);
    if (!objects)
        return DTF_OK;
    DTF_TRY(dtf_tf_bundle_read_text(bundle, objects, &packed));
    return dtf_context(link_objects(bundle, &packed), "%s: tensor \"%s\"", bundle->shards[objects->slices->shard].path,
                       objects->key);
}

dtf_status dtf_tf_bundle_open(const char *path, dtf_tf_bundle **out) {
    dtf_tf_bundle *bundle = DTF_NEW(dtf_tf_bundle);
    dtf_status status = dtf_tf_find_prefix(path, &bundle->prefix);
    if (status || (status = load(bundle)))
        dtf_tf_bundle_close(bundle);
    *out = status ? NULL : bundle;
    return status;
}

void dtf_tf_bundle_close(dtf_tf_bundle *bundle) {
    if (!bundle)
        return;
    for (int i = 0; i < bundle->shard_count; i++) {
        dtf_close_at(&bundle->shards[i].fd);
        free(bundle->shards[i].path);
    }
    tf__checkpoint_objects__free_unpacked(bundle->objects, NULL);
    json_decref(bundle->metadata);
    dtf_map_free(&bundle->by_key);
    dtf_arena_free(&bundle->arena);
    free(bundle->shards);
    free(bundle->prefix);
    free(bundle);
}

const dtf_tf_entry *dtf_tf_bundle_find(const dtf_tf_bundle *bundle, const char *key) {
    return dtf_map_get(&bundle->by_key, key);
}
