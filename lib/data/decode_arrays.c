// npy and IDX files, whose first axis counts the examples.
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "data/coder.h"
#include "formats/idx.h"
#include "formats/npy.h"

enum { BLOCK_BYTES = 1 << 20 };

static dtf_shape without_ones(const dtf_shape *shape) {
    dtf_shape left = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] != 1)
            left.dims[left.rank++] = shape->dims[axis];
    return left;
}

// Such as images with their channels last, for a model that takes them first. Reshaping would scramble them.
static bool has_other_order(const dtf_shape *example, const dtf_shape *wanted) {
    dtf_shape found = without_ones(example), asked = without_ones(wanted);
    if (found.rank != asked.rank || dtf_shape_equal(&found, &asked))
        return false;
    for (int axis = 0; axis < asked.rank; axis++) {
        int match = 0;
        while (match < found.rank && found.dims[match] != asked.dims[axis])
            match++;
        if (match == found.rank)
            return false;
        found.dims[match] = 1;
    }
    return true;
}

static dtf_status open_array(const dtf_decoding *decoding, const char *path, dtf_stream **stream,
                             dtf_array_header *header) {
    DTF_TRY(dtf_stream_open(path, stream));
    DTF_TRY(
        (decoding->columns[0]->format == DTF_DATA_NPY ? dtf_npy_read_header : dtf_idx_read_header)(*stream, header));
    if (header->shape.rank == 0)
        return dtf_invalid("%s holds a single number; expected an array whose first axis counts the examples", path);
    dtf_shape example = {.rank = header->shape.rank - 1};
    memcpy(example.dims, header->shape.dims + 1, (size_t)example.rank * sizeof *example.dims);
    int64_t width = dtf_shape_count(&example);
    for (size_t i = 0; header->shape.dims[0] > 0 && i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        if (dtf_column_is_open(column))
            DTF_TRY(dtf_column_settle(column, path, &example, true));
        if (width != column->width)
            return dtf_invalid("%s has shape %s, which is %" PRId64 " number%s an example; expected %" PRId64
                               " for placeholder \"%s\", whose examples have shape %s",
                               path, dtf_shape_text(&header->shape).chars, width, width == 1 ? "" : "s", column->width,
                               column->placeholder, dtf_shape_text(&column->spec.shape).chars);
        if (has_other_order(&example, &column->spec.shape))
            return dtf_invalid(
                "%s has examples of shape %s, and placeholder \"%s\" takes those axes in another order, %s; "
                "transpose the array, or read it into a Placeholder of its own shape, and make \"%s\" a Transpose of "
                "that",
                path, dtf_shape_text(&example).chars, column->placeholder, dtf_shape_text(&column->spec.shape).chars,
                column->placeholder);
    }
    return DTF_OK;
}

dtf_status dtf_measure_arrays(dtf_decoding *decoding, const char *path) {
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
    dtf_array_header header;
    return open_array(decoding, path, &stream, &header);
}

// A column keeps the files' own type if they agree on one that is narrower than its dtype.
static dtf_status choose_stored_types(const dtf_decoding *decoding) {
    dtf_number_type type = DTF_NUMBER_F64;
    bool agreed = true;
    DTF_EACH (file, decoding->files) {
        DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
        dtf_array_header header;
        DTF_TRY(open_array(decoding, file->path, &stream, &header));
        agreed = agreed && (file == decoding->files->items || header.type == type);
        type = header.type;
    }
    for (size_t i = 0; agreed && i < decoding->count; i++)
        if (dtf_number_size(type) < dtf_number_size(decoding->columns[i]->stored) &&
            decoding->columns[i]->source.scale == DTF_NO_OPTION)
            decoding->columns[i]->stored = type;
    return DTF_OK;
}

// A column-major array is copied to a scratch file, and put in order from there: it may not fit in memory.
typedef struct {
    dtf_cache_draft draft;
    void *numbers;
    size_t bytes;
} spool;

static void close_spool(spool *copy) {
    if (copy->numbers)
        munmap(copy->numbers, copy->bytes);
    dtf_cache_discard(&copy->draft);
}

static dtf_status fill_spool(dtf_decoding *decoding, dtf_stream *stream, const dtf_array_header *header, void *block,
                             spool *copy) {
    DTF_TRY(dtf_cache_begin(decoding->cache, decoding->columns[0]->key, &copy->draft));
    int64_t total = dtf_shape_count(&header->shape), size = (int64_t)dtf_number_size(header->type);
    for (int64_t done = 0; done < total; done += BLOCK_BYTES / size) {
        int64_t count = DTF_MIN(total - done, BLOCK_BYTES / size);
        DTF_TRY(dtf_array_read(stream, header, done, count, block));
        DTF_TRY(dtf_cache_write(&copy->draft, block, (size_t)(count * size)));
        DTF_TRY(dtf_decoding_advance(decoding, stream));
    }
    DTF_TRY(dtf_cache_flush(&copy->draft));
    copy->bytes = (size_t)(total * size);
    void *mapped = mmap(NULL, copy->bytes, PROT_READ, MAP_SHARED, copy->draft.fd, 0);
    if (mapped == MAP_FAILED)
        return dtf_fail_errno(DTF_FAILED, "cannot map a copy of %s", dtf_stream_path(stream));
    copy->numbers = mapped;
    return DTF_OK;
}

static dtf_status append(dtf_column *column, const char *path, dtf_number_type type, const void *numbers, int64_t done,
                         int64_t count) {
    int64_t bad;
    DTF_AUTO_FREE char *wide =
        column->stored == DTF_NUMBER_F64 ? dtf_realloc(NULL, (size_t)count, sizeof(double)) : NULL;
    if (wide)
        dtf_numbers_widen(type, numbers, count, wide);
    dtf_status status = dtf_column_append(column, wide ? DTF_NUMBER_F64 : type, wide ? wide : numbers, count, &bad);
    if (!status || bad < 0)
        return status;
    return dtf_context(status, "%s: example %" PRId64 " (from 0), for placeholder \"%s\"", path,
                       (done + bad) / column->width, column->placeholder);
}

static dtf_status decode_file(dtf_decoding *decoding, const char *path, void *block) {
    DTF_CLEANUP(dtf_stream_close_at) dtf_stream *stream = NULL;
    dtf_array_header header;
    DTF_TRY(open_array(decoding, path, &stream, &header));
    int64_t total = dtf_shape_count(&header.shape), step = BLOCK_BYTES / (int64_t)dtf_number_size(header.type);
    DTF_CLEANUP(close_spool) spool copy = {0};
    if (header.column_major && total > 0)
        DTF_TRY(fill_spool(decoding, stream, &header, block, &copy));
    for (int64_t done = 0; done < total; done += step) {
        int64_t count = DTF_MIN(total - done, step);
        if (copy.numbers)
            dtf_array_to_row_major(&header, copy.numbers, done, count, block);
        else
            DTF_TRY(dtf_array_read(stream, &header, done, count, block));
        for (size_t i = 0; i < decoding->count; i++)
            DTF_TRY(append(decoding->columns[i], path, header.type, block, done, count));
        DTF_TRY(dtf_decoding_advance(decoding, stream));
    }
    DTF_TRY(dtf_array_expect_end(stream, &header));
    dtf_decoding_end_file(
        decoding, stream,
        json_pack("{s:s, s:o}", "dtype", dtf_number_names[header.type], "shape", dtf_shape_to_json(&header.shape)));
    return DTF_OK;
}

dtf_status dtf_decode_arrays(dtf_decoding *decoding) {
    DTF_TRY(choose_stored_types(decoding));
    DTF_AUTO_FREE void *block = dtf_realloc(NULL, BLOCK_BYTES, 1);
    DTF_EACH (file, decoding->files)
        DTF_TRY(decode_file(decoding, file->path, block));
    return DTF_OK;
}
