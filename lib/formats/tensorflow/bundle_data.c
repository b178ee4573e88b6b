#include "formats/tensorflow/bundle_data.h"

#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "formats/crc32c.h"
#include "formats/parquet/thrift.h"

enum { BLOCK_ELEMENTS = DTF_BLOCK_BYTES / sizeof(int64_t), MAX_VARINT = 10 };

typedef struct {
    const dtf_tf_bundle *bundle;
    const dtf_tf_entry *entry;
    dtf_tf_slice *slice;
    int64_t done; // bytes
    uint32_t crc;
} cursor;

static dtf_status about(const cursor *at, dtf_status status) {
    return dtf_context(status, "%s: tensor \"%s\"", at->bundle->shards[at->slice->shard].path, at->entry->key);
}

static dtf_status damaged(const cursor *at) {
    return about(at, dtf_invalid("the file is damaged: the tensor does not match its checksum"));
}

static dtf_status peek(const cursor *at, void *out, int64_t length) {
    if (length > at->slice->size - at->done)
        return damaged(at);
    return about(at, dtf_read_at(at->bundle->shards[at->slice->shard].fd, "the file", at->slice->offset + at->done, out,
                                 (size_t)length));
}

static dtf_status advance(cursor *at, void *out, int64_t length) {
    DTF_TRY(peek(at, out, length));
    at->crc = dtf_crc32c(at->crc, out, (size_t)length);
    at->done += length;
    return DTF_OK;
}

static dtf_status finish(const cursor *at) {
    if (at->done != at->slice->size || dtf_crc32c_masked(at->crc) != at->slice->checksum)
        return damaged(at);
    at->slice->verified = true;
    return DTF_OK;
}

static dtf_status pass_on(cursor *at, int64_t length, dtf_block_fn *take, void *context) {
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, (size_t)DTF_MIN(length, DTF_BLOCK_BYTES) + 1, 1);
    for (int64_t done = 0; done < length; done += DTF_BLOCK_BYTES) {
        int64_t now = DTF_MIN(length - done, DTF_BLOCK_BYTES);
        DTF_TRY(advance(at, block, now));
        if (take)
            DTF_TRY(take(context, done, block, (size_t)now));
    }
    return DTF_OK;
}

// Lengths are stored as varints, but the checksum is of them as words: of 4 bytes for a string that allows it.
static dtf_status pass_lengths(cursor *at, int64_t count, uint64_t *last) {
    while (count) {
        uint8_t bytes[4096];
        int64_t size = DTF_MIN(at->slice->size - at->done, DTF_MIN(count * MAX_VARINT, (int64_t)sizeof bytes));
        DTF_TRY(peek(at, bytes, size));
        const uint8_t *next = bytes, *taken = bytes;
        for (; count && dtf_read_varint(&next, bytes + size, last); count--, taken = next)
            at->crc = dtf_crc32c(at->crc, last, at->entry->type == DTF_TF_VARIANT || *last > UINT32_MAX ? 8 : 4);
        if (taken == bytes)
            return damaged(at);
        at->done += taken - bytes;
    }
    return DTF_OK;
}

// Strings are all their lengths, a checksum of those, and all their bytes. Each variant is its length, its bytes and
// a checksum. `take` gets a string's bytes, or a number's.
static dtf_status verify(cursor *at, dtf_block_fn *take, void *context) {
    int64_t count = dtf_shape_count(&at->slice->shape);
    uint64_t length = 0;
    uint32_t inner;
    if (at->entry->type == DTF_TF_STRING) {
        DTF_TRY(pass_lengths(at, count, &length));
        DTF_TRY(advance(at, &inner, sizeof inner));
    }
    for (int64_t i = 0; at->entry->type == DTF_TF_VARIANT && i < count; i++) {
        DTF_TRY(pass_lengths(at, 1, &length));
        DTF_TRY(pass_on(at, (int64_t)DTF_MIN(length, (uint64_t)at->slice->size), NULL, NULL));
        DTF_TRY(advance(at, &inner, sizeof inner));
    }
    DTF_TRY(pass_on(at, at->slice->size - at->done, take, context));
    return finish(at);
}

dtf_status dtf_tf_bundle_stream_stored(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry,
                                       const dtf_tf_slice *slice, dtf_block_fn *take, void *context) {
    cursor checking = {bundle, entry, &entry->slices[slice - entry->slices], 0, 0}, copying = checking;
    if (entry->type != DTF_TF_STRING && entry->type != DTF_TF_VARIANT)
        return verify(&checking, take, context);
    DTF_TRY(verify(&checking, NULL, NULL));
    return take ? pass_on(&copying, slice->size, take, context) : DTF_OK;
}

static dtf_status append_block(void *text, int64_t offset, const void *bytes, size_t length) {
    (void)offset;
    dtf_text_append(text, bytes, length);
    return DTF_OK;
}

dtf_status dtf_tf_bundle_read_text(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, dtf_text *text) {
    cursor at = {bundle, entry, entry->slices, 0, 0};
    if (entry->type != DTF_TF_STRING || entry->spec.shape.rank || at.slice->size > DTF_TF_MAX_TEXT)
        return about(&at, dtf_invalid("expected one string of at most %s", dtf_bytes_text(DTF_TF_MAX_TEXT).chars));
    return verify(&at, append_block, text);
}

// Puts what a slice has of the elements [first, first + count) into `stored`, which is for all of those.
static dtf_status gather(cursor *at, int64_t first, int64_t count, int64_t size, char *stored, char *scratch) {
    const dtf_shape *whole = &at->entry->spec.shape;
    int64_t from = at->done / size, to = dtf_tf_slice_count_before(at->slice, whole, first + count), run;
    if (to - from == count)
        return advance(at, stored, count * size);
    DTF_TRY(advance(at, scratch, (to - from) * size));
    for (int64_t i = from; i < to; i += run) {
        int64_t place = dtf_tf_slice_locate(at->slice, whole, i, &run) - first;
        memcpy(stored + place * size, scratch + (i - from) * size, (size_t)(DTF_MIN(run, to - i) * size));
    }
    return DTF_OK;
}

// A slice that is read whole is verified on the way, and any other beforehand.
static dtf_status stream(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, int64_t first, int64_t count,
                         dtf_block_fn *take, void *context) {
    dtf_number_type type;
    cursor named = {bundle, entry, entry->slices, 0, 0};
    if (!dtf_tf_number_type(entry->type, &type))
        return about(&named, dtf_invalid("dtf has no dtype for %s", dtf_tf_type_name(entry->type).chars));
    if (first < 0 || count < 0 || count > dtf_shape_count(&entry->spec.shape) - first)
        return about(&named, dtf_invalid("it is only %s", dtf_spec_text(&entry->spec).chars));
    dtf_dtype dtype = entry->spec.dtype;
    int64_t size = (int64_t)dtf_number_size(type), given_size = (int64_t)dtf_dtype_size(dtype), missing = count, bad;
    DTF_AUTO_FREE DTF_VEC(cursor) cursors = {0};
    for (dtf_tf_slice *slice = entry->slices; slice < entry->slices + entry->slice_count; slice++) {
        int64_t from = dtf_tf_slice_count_before(slice, &entry->spec.shape, first);
        int64_t to = dtf_tf_slice_count_before(slice, &entry->spec.shape, first + count);
        if (from < to && (to - from) * size < slice->size && !slice->verified)
            DTF_TRY(dtf_tf_bundle_stream_stored(bundle, entry, slice, NULL, NULL));
        if (from < to)
            DTF_PUSH(&cursors, (cursor){bundle, entry, slice, from * size, 0});
        missing -= to - from;
    }
    if (missing)
        return dtf_invalid("%s.index: tensor \"%s\": its slices lack %" PRId64 " elements; the Saver that wrote it was "
                           "not given all its parts",
                           bundle->prefix, entry->key, missing);
    DTF_AUTO_FREE char *stored = dtf_realloc(NULL, (size_t)DTF_MIN(count, BLOCK_ELEMENTS) + 1, sizeof(int64_t));
    DTF_AUTO_FREE char *block = dtf_realloc(NULL, (size_t)DTF_MIN(count, BLOCK_ELEMENTS) + 1, sizeof(int64_t));
    for (int64_t done = 0; done < count; done += BLOCK_ELEMENTS) {
        int64_t now = DTF_MIN(count - done, BLOCK_ELEMENTS);
        DTF_EACH (at, &cursors) {
            DTF_TRY(gather(at, first + done, now, size, stored, block));
            if (at->done == at->slice->size && !at->slice->verified)
                DTF_TRY(finish(at));
        }
        if (dtype != DTF_FLOAT32)
            DTF_TRY(about(&named, dtf_numbers_check(type, stored, now, dtype, &bad)));
        dtf_numbers_convert(type, stored, now, dtype, block);
        DTF_TRY(take(context, done * given_size, block, (size_t)(now * given_size)));
    }
    return DTF_OK;
}

dtf_status dtf_tf_bundle_stream(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, dtf_block_fn *take,
                                void *context) {
    return stream(bundle, entry, 0, dtf_shape_count(&entry->spec.shape), take, context);
}

dtf_status dtf_tf_bundle_stream_rows(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, int64_t first,
                                     int64_t rows, dtf_block_fn *take, void *context) {
    const dtf_shape *shape = &entry->spec.shape;
    int64_t row = dtf_shape_span(shape, DTF_MIN(shape->rank, 1), shape->rank);
    return stream(bundle, entry, first * row, rows * row, take, context);
}

dtf_status dtf_tf_bundle_read(const dtf_tf_bundle *bundle, const dtf_tf_entry *entry, int64_t offset, int64_t length,
                              void *out) {
    int64_t size = (int64_t)dtf_dtype_size(entry->spec.dtype);
    return stream(bundle, entry, offset / size, length / size, dtf_copy_block, out);
}
