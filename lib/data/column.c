#include "data/column.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "data/crops.h"
#include "data/detect.h"
#include "data/image_files.h"

enum { CONVERSION_NUMBERS = 1 << 15, LONGEST_RECORD = 1 << 28 };

static dtf_status take_spec(dtf_column *column) {
    bool empty = false;
    for (int64_t *dim = column->spec.shape.dims; dim < column->spec.shape.dims + column->spec.shape.rank; dim++) {
        *dim = DTF_MAX(*dim, DTF_UNKNOWN);
        empty = empty || *dim == 0;
    }
    if (column->spec.dtype == DTF_STRING || empty)
        return dtf_invalid("an example cannot be %s; expected at least one number", dtf_spec_text(&column->spec).chars);
    column->asked = column->spec.shape;
    column->stored = dtf_number_type_of(column->spec.dtype);
    return DTF_OK;
}

static dtf_status take_pad(dtf_column *column) {
    json_t *pad = column->source.pad;
    if (!pad)
        return DTF_OK;
    if (!json_is_number(pad))
        return dtf_invalid("expected a number, found %s", dtf_json_describe(pad).chars);
    int64_t integer = json_integer_value(pad), bad;
    double real = json_number_value(pad);
    dtf_number_type type = json_is_integer(pad) ? DTF_NUMBER_I64 : DTF_NUMBER_F64;
    const void *number = json_is_integer(pad) ? (const void *)&integer : &real;
    DTF_TRY(dtf_numbers_check(type, number, 1, column->spec.dtype, &bad));
    dtf_numbers_convert(type, number, 1, column->spec.dtype, column->pad);
    return DTF_OK;
}

static dtf_status set_layout(dtf_column *column) {
    const dtf_source *source = &column->source;
    DTF_TRY(dtf_spec_check(&column->spec));
    column->stride = column->width = dtf_shape_count(&column->spec.shape);
    if (column->width == DTF_UNKNOWN)
        return DTF_OK;
    if (source->window != DTF_NO_OPTION && source->window != column->width)
        return dtf_invalid("\"window\" is %" PRId64 " bytes, but an example of shape %s has %" PRId64 " numbers",
                           source->window, dtf_shape_text(&column->spec.shape).chars, column->width);
    // Windows that overlap share their bytes, and the gaps between others are not kept.
    if (source->stride != DTF_NO_OPTION)
        column->stride = DTF_MIN(source->stride, column->width);
    return DTF_OK;
}

dtf_status dtf_column_init(const dtf_column_request *request, const char *data_dir, dtf_column *column) {
    *column = (dtf_column){.placeholder = dtf_strdup(request->placeholder), .spec = request->spec, .fd = -1};
    DTF_TRY(dtf_source_check(request->source));
    json_t *copy = json_deep_copy(request->source);
    column->options = json_is_object(copy) ? copy : json_pack("{s:o}", "path", copy);
    DTF_TRY(dtf_source_parse(column->options, &column->source));
    DTF_TRY(take_spec(column));
    DTF_TRY_IN(take_pad(column), "\"pad\"");
    DTF_TRY(set_layout(column));
    DTF_TRY(dtf_data_files_find(column->source.path, data_dir, &column->files));
    DTF_TRY(dtf_detect_format(&column->source, &column->files, column->spec.dtype, &column->format));
    DTF_TRY_IN(dtf_source_check_format(column->options, column->format), "%s", column->files.items[0].path);
    if (column->format != DTF_DATA_IMAGES)
        return DTF_OK;
    return dtf_keep_only_images(&column->files, column->source.label != DTF_NO_OPTION || column->source.carried,
                                &column->passed_over);
}

dtf_phrase dtf_column_text(const dtf_column *column) {
    dtf_phrase text = {"--carry"};
    if (!column->source.carried)
        (void)snprintf(text.chars, sizeof text.chars, "placeholder \"%.*s\"", (int)sizeof text.chars - 16,
                       column->placeholder);
    return text;
}

static dtf_status fit_shape(const dtf_shape *asked, const dtf_shape *found, bool has_axes, dtf_shape *shape) {
    int64_t count = dtf_shape_count(found), known = 1;
    if (count == 0)
        return dtf_invalid("found examples without a number, expected shape %s", dtf_shape_text(asked).chars);
    if (has_axes && found->rank == asked->rank) {
        *shape = *found;
        return dtf_shape_compatible(asked, found)
                   ? DTF_OK
                   : dtf_invalid("found examples of shape %s, expected %s", dtf_shape_text(found).chars,
                                 dtf_shape_text(asked).chars);
    }
    int open = 0, open_axis = 0;
    for (int axis = 0; axis < asked->rank; axis++) {
        if (asked->dims[axis] == DTF_UNKNOWN)
            open++, open_axis = axis;
        else
            known *= asked->dims[axis];
    }
    const char *plural = count == 1 ? "" : "s";
    if (open > 1)
        return dtf_invalid("found %" PRId64 " number%s an example, which cannot tell the %d open sizes of shape %s "
                           "apart; fix all but one in the placeholder, or use an npy or idx file with %d axes",
                           count, plural, open, dtf_shape_text(asked).chars, asked->rank + 1);
    if (count % known)
        return dtf_invalid("found %" PRId64 " number%s an example, expected a multiple of %" PRId64 " for shape %s",
                           count, plural, known, dtf_shape_text(asked).chars);
    *shape = *asked;
    shape->dims[open_axis] = count / known;
    return DTF_OK;
}

static dtf_status settle(dtf_column *column, const char *path, const dtf_shape *found, bool has_axes) {
    dtf_shape shape = {0};
    DTF_TRY(fit_shape(&column->asked, found, has_axes, &shape));
    if (!column->sized_by) {
        column->sized_by = path;
        column->spec.shape = shape;
        return set_layout(column);
    }
    if (dtf_shape_equal(&shape, &column->spec.shape))
        return DTF_OK;
    return dtf_column_explain_size(column,
                                   dtf_invalid("found examples of shape %s, expected %s", dtf_shape_text(&shape).chars,
                                               dtf_shape_text(&column->spec.shape).chars));
}

dtf_status dtf_column_settle(dtf_column *column, const char *path, const dtf_shape *found, bool has_axes) {
    return dtf_context(settle(column, path, found, has_axes), "%s: for placeholder \"%s\"", path, column->placeholder);
}

dtf_status dtf_column_set_length(dtf_column *column, int64_t length) {
    if (dtf_column_is_open(column))
        column->spec.shape.dims[column->lists.axis] = DTF_MAX(length, 1);
    return set_layout(column);
}

static dtf_status take_cells(dtf_column *column, const char *path, int64_t cells, bool some_are_lists) {
    const dtf_source *source = &column->source;
    bool open = dtf_column_is_open(column);
    if (source->carried && some_are_lists)
        return dtf_invalid("expected a column of single values, found one of lists");
    bool lists = source->pad || source->max_length != DTF_NO_OPTION || source->carried ||
                 (open && (some_are_lists || source->split));
    if (column->lists.per_example && (!lists || cells != column->lists.per_example))
        return dtf_invalid("found %" PRId64 " %s, but an earlier file has %" PRId64 " of lists", cells,
                           lists ? "columns" : "columns of single values", column->lists.per_example);
    if (!lists)
        return open ? settle(column, path, &(dtf_shape){1, {cells}}, false) : DTF_OK;
    if (column->sized_by)
        return dtf_invalid("found lists, but %s has single values", column->sized_by);
    DTF_TRY(dtf_lay_out_lists(&column->asked, source, cells, &column->lists));
    return dtf_column_set_length(column, 1);
}

dtf_status dtf_column_take_cells(dtf_column *column, const char *path, int64_t cells, bool some_are_lists) {
    return dtf_context(take_cells(column, path, cells, some_are_lists), "%s: for %s", path,
                       dtf_column_text(column).chars);
}

dtf_status dtf_column_explain_size(const dtf_column *column, dtf_status status) {
    if (!status || !column->sized_by)
        return status;
    dtf_status explained = dtf_invalid("%s (a split's examples have one size, which is taken from the first in %s)",
                                       status->message, column->sized_by);
    dtf_status_free(status);
    return explained;
}

static void unload(dtf_column *column) {
    if (column->numbers)
        munmap((void *)column->numbers, column->mapped_bytes);
    dtf_close_at(&column->fd);
    json_decref(column->file_facts);
    dtf_cache_discard(&column->ends.draft);
    column->ends = (dtf_list_ends){0};
    column->numbers = NULL;
    column->fd = -1;
    column->file_facts = NULL;
}

void dtf_column_close(dtf_column *column) {
    unload(column);
    dtf_cache_discard(&column->draft);
    dtf_block_hasher_free(&column->hasher);
    dtf_data_files_free(&column->files);
    json_decref(column->options);
    json_decref(column->trained_names);
    free(column->passed_over);
    free(column->placeholder);
}

#define RECORD_FORMAT "{s:i, s:I, s:I, s:[I, I], s:O, s:[I, I, I, I, I]}"

// What a file's "end" counts.
static int64_t length_so_far(const dtf_column *column) {
    return column->lists.per_example ? column->ends.count : column->count;
}

static bool has_every_image(const dtf_column *column) {
    int64_t images = (int64_t)column->files.count;
    if (dtf_source_is_cropped(&column->source))
        return column->stored == DTF_NUMBER_U8 && column->count >= images * (int64_t)sizeof(int64_t);
    return length_so_far(column) == images * (column->lists.per_example ? 1 : column->width);
}

static bool ends_are_in_order(const dtf_column *column) {
    if (column->format == DTF_DATA_IMAGES)
        return has_every_image(column);
    int64_t last = 0;
    for (size_t i = 0; i < column->files.count; i++) {
        int64_t end = dtf_json_int_at(json_array_get(column->file_facts, i), "end");
        if (end < last)
            return false;
        last = end;
    }
    return json_array_size(column->file_facts) == column->files.count && last == length_so_far(column);
}

static bool succeeds(dtf_status status) {
    bool succeeded = !status;
    dtf_status_free(status);
    return succeeded;
}

static bool take_lists(dtf_column *column, int64_t per_example) {
    if (!per_example)
        return !column->lists.per_example && !column->ends.count;
    return succeeds(dtf_lay_out_lists(&column->asked, &column->source, per_example, &column->lists)) &&
           column->ends.count % per_example == 0 && column->ends.longest <= column->lists.most_numbers &&
           dtf_list_ends_are_sound(&column->ends, column->lists.item_width) &&
           succeeds(dtf_column_set_length(column, column->ends.longest / column->lists.item_width));
}

// `bytes` is how many come before the record.
static bool parse_record(dtf_column *column, const char *text, size_t length, size_t bytes) {
    json_auto_t *record = NULL;
    dtf_status_free(dtf_json_parse(text, length, DTF_JSON_MAX_MEMORY, &record));
    int stored;
    json_int_t count, missing, least, most, per_example, lists, shortest, longest, hash;
    if (json_unpack(record, RECORD_FORMAT, "stored", &stored, "count", &count, "missing", &missing, "span", &least,
                    &most, "files", &column->file_facts, "lists", &per_example, &lists, &shortest, &longest,
                    &hash) != 0 ||
        lists < 0 || (uint64_t)lists > bytes || stored < 0 || stored > DTF_NUMBER_F64 || count < 0 ||
        (uint64_t)count > bytes)
        return false;
    column->stored = (dtf_number_type)stored;
    column->count = count;
    column->missing = missing;
    column->span = (dtf_value_span){least, most};
    size_t number_bytes = (size_t)count * dtf_number_size(column->stored);
    size_t hash_bytes = (size_t)count / DTF_HASHED_BLOCK * sizeof(uint64_t);
    if (number_bytes + hash_bytes + (size_t)lists * sizeof(int64_t) != bytes)
        return false;
    column->block_hashes = column->numbers + number_bytes;
    column->ends =
        (dtf_list_ends){lists, count, shortest, longest, (uint64_t)hash, .mapped = column->block_hashes + hash_bytes};
    return take_lists(column, per_example) && ends_are_in_order(column);
}

static bool map_entry(dtf_column *column) {
    struct stat info;
    uint64_t length;
    if (fstat(column->fd, &info) != 0 || info.st_size < (off_t)sizeof length)
        return false;
    void *mapped = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_SHARED, column->fd, 0);
    if (mapped == MAP_FAILED)
        return false;
    column->numbers = mapped;
    column->mapped_bytes = (size_t)info.st_size;
    size_t end = column->mapped_bytes - sizeof length;
    memcpy(&length, column->numbers + end, sizeof length);
    return length <= DTF_MIN(end, LONGEST_RECORD) &&
           parse_record(column, column->numbers + end - length, length, end - length);
}

bool dtf_column_map(dtf_column *column, int fd) {
    unload(column);
    column->fd = fd;
    return fd >= 0 && map_entry(column);
}

dtf_status dtf_column_begin(dtf_column *column, const dtf_cache *cache) {
    unload(column);
    column->stored = dtf_number_type_of(column->spec.dtype);
    column->count = column->missing = 0;
    column->file_facts = json_array();
    column->span = (dtf_value_span){INT64_MAX, INT64_MIN};
    dtf_block_hasher_free(&column->hasher);
    return dtf_cache_begin(cache, column->key, &column->draft);
}

static int64_t to_span_end(float value) {
    return value < -0x1p63F ? INT64_MIN : value < 0x1p63F ? (int64_t)value : INT64_MAX;
}

static dtf_value_span span_of_reals(dtf_number_type type, const char *numbers, int64_t count) {
    dtf_real_range range = {INFINITY, .max = -INFINITY};
    float block[1024];
    for (int64_t done = 0; done < count; done += (int64_t)DTF_COUNT(block)) {
        int64_t some = DTF_MIN(count - done, (int64_t)DTF_COUNT(block));
        const char *next = numbers + (size_t)done * dtf_number_size(type);
        if (type != DTF_NUMBER_F32)
            dtf_numbers_convert(type, next, some, DTF_FLOAT32, block);
        dtf_reals_range(type == DTF_NUMBER_F32 ? (const void *)next : block, some, &range);
    }
    return (dtf_value_span){to_span_end(floorf(range.min)), range.nans ? INT64_MAX : to_span_end(ceilf(range.max))};
}

static void widen_span(dtf_column *column, const void *numbers, int64_t count) {
    dtf_value_span *span = &column->span, found;
    // Pixels soon reach both ends, and then nothing can pass them.
    if (count == 0 || (column->stored == DTF_NUMBER_U8 && span->least == 0 && span->most == UINT8_MAX))
        return;
    if (column->spec.dtype == DTF_FLOAT32 && column->stored != DTF_NUMBER_U8)
        found = span_of_reals(column->stored, numbers, count);
    else
        dtf_numbers_range(column->stored, numbers, count, &found.least, &found.most);
    *span = (dtf_value_span){DTF_MIN(span->least, found.least), DTF_MAX(span->most, found.most)};
}

static dtf_status store(dtf_column *column, const void *numbers, int64_t count) {
    size_t bytes = (size_t)count * dtf_number_size(column->stored);
    widen_span(column, numbers, count);
    dtf_block_hasher_add(&column->hasher, column->stored, numbers, count, column->spec.dtype);
    column->count += count;
    return dtf_cache_write(&column->draft, numbers, bytes);
}

dtf_status dtf_column_append(dtf_column *column, dtf_number_type type, const void *numbers, int64_t count,
                             int64_t *bad) {
    DTF_TRY(dtf_numbers_check(type, numbers, count, column->spec.dtype, bad));
    *bad = -1;
    if (type == column->stored)
        return store(column, numbers, count);
    DTF_AUTO_FREE void *converted = dtf_realloc(NULL, CONVERSION_NUMBERS, dtf_number_size(column->stored));
    for (int64_t done = 0; done < count; done += CONVERSION_NUMBERS) {
        int64_t some = DTF_MIN(count - done, CONVERSION_NUMBERS);
        dtf_numbers_convert(type, (const char *)numbers + (size_t)done * dtf_number_size(type), some,
                            column->spec.dtype, converted);
        DTF_TRY(store(column, converted, some));
    }
    return DTF_OK;
}

dtf_status dtf_column_append_lengths(dtf_column *column, const uint32_t *lengths, size_t count) {
    return dtf_list_ends_add(&column->ends, column->draft.cache, column->key, lengths, count);
}

void dtf_column_end_file(dtf_column *column, json_t *facts) {
    json_t *copy = json_copy(facts);
    json_object_set_new(copy, "end", json_integer(length_so_far(column)));
    json_array_append_new(column->file_facts, copy);
}

dtf_status dtf_column_finish(dtf_column *column, const dtf_cache *cache) {
    json_auto_t *record = json_pack(
        RECORD_FORMAT, "stored", (int)column->stored, "count", (json_int_t)column->count, "missing",
        (json_int_t)column->missing, "span", (json_int_t)column->span.least, (json_int_t)column->span.most, "files",
        column->file_facts, "lists", (json_int_t)column->lists.per_example, (json_int_t)column->ends.count,
        (json_int_t)column->ends.shortest, (json_int_t)column->ends.longest, (json_int_t)column->ends.hash);
    DTF_AUTO_FREE char *text = json_dumps(record, JSON_COMPACT);
    uint64_t length = text ? strlen(text) : 0;
    DTF_TRY(
        dtf_cache_write(&column->draft, column->hasher.hashes.items, column->hasher.hashes.count * sizeof(uint64_t)));
    dtf_block_hasher_free(&column->hasher);
    DTF_TRY(dtf_list_ends_move(&column->ends, &column->draft));
    DTF_TRY(dtf_cache_write(&column->draft, text, length));
    DTF_TRY(dtf_cache_write(&column->draft, &length, sizeof length));
    unload(column);
    DTF_TRY(dtf_cache_commit(cache, column->key, &column->draft, &column->fd));
    return map_entry(column) ? DTF_OK
                             : dtf_fail_errno(DTF_FAILED, "cannot map the data of \"%s\"", column->placeholder);
}

static const char *number_at(const dtf_column *column, int64_t index) {
    return column->numbers + (size_t)index * dtf_number_size(column->stored);
}

void dtf_column_read(const dtf_column *column, int64_t first, int64_t count, dtf_dtype dtype, void *out) {
    dtf_numbers_convert(column->stored, number_at(column, first), count, dtype, out);
}

uint64_t dtf_column_hash(const dtf_column *column) {
    int64_t blocks = column->count / DTF_HASHED_BLOCK, rest = column->count % DTF_HASHED_BLOCK;
    uint64_t hash = 0;
    if (blocks)
        memcpy(&hash, column->block_hashes + (size_t)(blocks - 1) * sizeof hash, sizeof hash);
    return rest
               ? dtf_hash_block(column->stored, number_at(column, column->count - rest), rest, column->spec.dtype, hash)
               : hash;
}

int64_t dtf_column_examples(const dtf_column *column) {
    if (dtf_source_is_cropped(&column->source))
        return (int64_t)column->files.count;
    if (column->lists.per_example)
        return column->ends.count / column->lists.per_example;
    return column->count < column->width ? 0 : (column->count - column->width) / column->stride + 1;
}

int64_t dtf_column_examples_before(const dtf_column *column, size_t file) {
    if (column->format == DTF_DATA_IMAGES)
        return (int64_t)file;
    int64_t start = file ? dtf_json_int_at(json_array_get(column->file_facts, file - 1), "end") : 0;
    int64_t per_example = column->lists.per_example ? column->lists.per_example : column->stride;
    return DTF_MIN(dtf_ceil_div(start, per_example), dtf_column_examples(column));
}

int64_t dtf_column_example_start(const dtf_column *column, int64_t example) {
    return column->lists.per_example ? dtf_list_start(&column->ends, example * column->lists.per_example)
                                     : example * column->stride;
}

int64_t dtf_column_example_of(const dtf_column *column, int64_t index) {
    if (!column->lists.per_example)
        return index < column->width ? 0 : (index - column->width) / column->stride + 1;
    int64_t low = 0, high = dtf_column_examples(column) - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (dtf_column_example_start(column, middle + 1) <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void dtf_column_truncate(dtf_column *column, int64_t size) {
    if (!column->lists.per_example && !dtf_source_is_cropped(&column->source))
        column->count = (size - 1) * column->stride + column->width;
}
