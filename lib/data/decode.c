#include "data/decode.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/headroom.h"
#include "data/decode_jsonl.h"

// Raised whenever the same files and options would decode differently, so that old entries are not used.
enum { DECODER_VERSION = 6 };

#define REPORT_SECONDS 0.1
#define POLL_SECONDS 0.01

// A process that has the turn and makes no progress for this long is stopped or stuck, and is not waited for.
#define STALL_SECONDS 30

static dtf_status report(dtf_decoding *decoding, const char *path, int64_t done) {
    const dtf_data_options *options = decoding->options;
    if (options->cancel && atomic_load(options->cancel))
        return dtf_fail(DTF_CANCELLED, "reading %s was cancelled", path);
    if (dtf_now() < decoding->next_report)
        return DTF_OK;
    decoding->next_report = dtf_now() + REPORT_SECONDS;
    dtf_cache_publish_progress(&decoding->turn, done);
    if (options->progress)
        options->progress(options->progress_context, path, done, decoding->bytes);
    return DTF_OK;
}

dtf_status dtf_decoding_report(dtf_decoding *decoding, const char *path, int64_t bytes_into_file) {
    return report(decoding, path, decoding->bytes_before + bytes_into_file);
}

dtf_status dtf_decoding_advance(dtf_decoding *decoding, const dtf_stream *stream) {
    return dtf_decoding_report(decoding, dtf_stream_path(stream), dtf_stream_position(stream));
}

void dtf_decoding_end_path(dtf_decoding *decoding, int64_t bytes, json_t *facts) {
    json_auto_t *all = facts ? facts : json_object();
    for (size_t i = 0; i < decoding->count; i++)
        dtf_column_end_file(decoding->columns[i], all);
    decoding->bytes_before += bytes;
}

void dtf_decoding_end_file(dtf_decoding *decoding, const dtf_stream *stream, json_t *facts) {
    json_t *all = facts ? facts : json_object();
    json_object_set_new(all, "compression", json_string(dtf_stream_compression(stream)));
    dtf_decoding_end_path(decoding, dtf_stream_position(stream), all);
}

static bool load_all(dtf_decoding *decoding) {
    bool loaded = true;
    for (size_t i = 0; loaded && i < decoding->count; i++)
        loaded = dtf_column_map(decoding->columns[i], dtf_cache_find(decoding->cache, decoding->columns[i]->key));
    return loaded;
}

static dtf_status wait_for_turn(dtf_decoding *decoding) {
    int64_t done, last_done = -1;
    double deadline = 0;
    while (!dtf_cache_take_turn(decoding->cache, decoding->columns[0]->key.group, &decoding->turn, &done)) {
        if (done != last_done)
            deadline = dtf_now() + STALL_SECONDS;
        else if (dtf_now() > deadline)
            break;
        last_done = done;
        DTF_TRY(report(decoding, decoding->files->items[0].path, done));
        dtf_sleep(POLL_SECONDS);
    }
    return DTF_OK;
}

static const struct {
    dtf_status (*measure)(dtf_decoding *, const char *path);
    dtf_status (*decode)(dtf_decoding *);
} decoders[DTF_DATA_FORMAT_COUNT] = {
    [DTF_DATA_IDX] = {dtf_measure_arrays, dtf_decode_arrays},
    [DTF_DATA_NPY] = {dtf_measure_arrays, dtf_decode_arrays},
    [DTF_DATA_CSV] = {dtf_measure_csv, dtf_decode_csv},
    [DTF_DATA_JSONL] = {dtf_measure_jsonl, dtf_decode_jsonl},
    [DTF_DATA_TFRECORD] = {dtf_measure_tfrecord, dtf_decode_tfrecord},
    [DTF_DATA_BYTES] = {dtf_measure_bytes, dtf_decode_bytes},
    [DTF_DATA_IMAGES] = {dtf_measure_images, dtf_decode_images},
};

static const dtf_column *first_unsettled(const dtf_decoding *decoding) {
    for (size_t i = 0; i < decoding->count; i++)
        if (decoding->columns[i]->width == DTF_UNKNOWN)
            return decoding->columns[i];
    return NULL;
}

// Only the start of a file is read, so this costs little beside a hit in the cache. Decoding checks the rest.
static dtf_status settle_open_axes(dtf_decoding *decoding) {
    for (size_t i = 0; i < decoding->files->count && first_unsettled(decoding); i++)
        DTF_TRY(decoders[decoding->columns[0]->format].measure(decoding, decoding->files->items[i].path));
    const dtf_column *column = first_unsettled(decoding);
    if (!column)
        return DTF_OK;
    DTF_AUTO_FREE char *files = dtf_data_files_text(decoding->files);
    return dtf_invalid("found no examples for \"%s\" in %s", column->placeholder, files);
}

static dtf_status decode(dtf_decoding *decoding) {
    enum { COLUMN_BYTES = 1 << 19 }; // a piece of the cache's file, and a block to hash
    DTF_TRY(dtf_check_headroom((double)decoding->count * COLUMN_BYTES, "decoding %s for %zu placeholders",
                               decoding->files->items[0].path, decoding->count));
    dtf_data_files_settle(decoding->files);
    for (size_t i = 0; i < decoding->count; i++)
        DTF_TRY(dtf_column_begin(decoding->columns[i], decoding->cache));
    DTF_TRY(decoders[decoding->columns[0]->format].decode(decoding));
    DTF_TRY(dtf_data_files_check_unchanged(decoding->files));
    for (size_t i = 0; i < decoding->count; i++)
        DTF_TRY(dtf_column_finish(decoding->columns[i], decoding->cache));
    decoding->next_report = 0;
    return report(decoding, decoding->files->items[decoding->files->count - 1].path, decoding->bytes);
}

static dtf_status load_or_decode(dtf_decoding *decoding, bool *decoded) {
    if (load_all(decoding))
        return DTF_OK;
    DTF_EACH (file, decoding->files)
        decoding->bytes += file->bytes;
    dtf_status status = wait_for_turn(decoding);
    if (!status && !load_all(decoding)) {
        *decoded = true;
        status = decode(decoding);
    }
    dtf_cache_end_turn(&decoding->turn);
    return status;
}

static uint64_t hash_json(json_t *json, uint64_t seed) {
    DTF_AUTO_FREE char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
    json_decref(json);
    return XXH3_64bits_withSeed(text, text ? strlen(text) : 0, seed);
}

static uint64_t group_key(const dtf_column *column) {
    const dtf_source *source = &column->source;
    json_t *reading = json_pack("[i, i, s?, s?, s?, O?, I, O?, i]", DECODER_VERSION, (int)column->format,
                                source->delimiter, source->decimal, source->encoding, source->header,
                                (json_int_t)source->skip_lines, source->quotes, source->odd_rows);
    return hash_json(reading, dtf_data_files_identity(&column->files));
}

static uint64_t member_key(const dtf_column *column) {
    json_t *options = json_copy(column->options);
    json_object_del(options, "path");
    json_object_del(options, "format");
    json_object_del(options, DTF_REPLACED_KEY);
    json_object_del(options, DTF_TRAINED_ON_KEY);
    if (column->trained_names)
        json_object_set(options, DTF_TRAINED_ON_KEY, column->trained_names);
    if (column->format == DTF_DATA_TFRECORD && !column->source.feature)
        json_object_set_new(options, "feature", json_string_nocheck(column->placeholder));
    // Open axes refuse some files that a fixed shape of the same width reads, and choose a table's columns otherwise.
    // So does another order of fixed axes.
    if (dtf_column_is_open(column) || column->spec.shape.rank > 1)
        json_object_set_new(options, "_shape",
                            dtf_shape_to_json(dtf_column_is_open(column) ? &column->asked : &column->spec.shape));
    return hash_json(json_pack("[o, i, I]", options, (int)column->spec.dtype, (json_int_t)column->width), 0);
}

// Which row of a table is its header depends on all that is asked of it, so the whole request is in each key.
static void bind_keys(dtf_column **columns, size_t count) {
    uint64_t all = 0;
    for (size_t i = 0; i < count; i++)
        all += columns[i]->key.member;
    for (size_t i = 0; i < count; i++)
        columns[i]->key.member = XXH3_64bits_withSeed(&all, sizeof all, columns[i]->key.member);
}

static dtf_status open_group(dtf_decoding *decoding, bool *decoded) {
    dtf_data_format format = decoding->columns[0]->format;
    if (!decoders[format].decode)
        return dtf_invalid("%s: format %s cannot be read", decoding->files->items[0].path,
                           dtf_data_format_names[format]);
    DTF_TRY(settle_open_axes(decoding));
    for (size_t i = 0; i < decoding->count; i++)
        decoding->columns[i]->key.member = member_key(decoding->columns[i]);
    if (decoding->columns[0]->format == DTF_DATA_CSV)
        bind_keys(decoding->columns, decoding->count);
    return load_or_decode(decoding, decoded);
}

dtf_status dtf_decode_columns(dtf_column *columns, int count, const dtf_data_options *options) {
    DTF_CLEANUP(dtf_cache_close) dtf_cache cache = {0};
    DTF_TRY(dtf_cache_open(options, &cache));
    for (int i = 0; i < count; i++)
        columns[i].key.group = group_key(&columns[i]);
    DTF_AUTO_FREE dtf_column **group = DTF_NEW_ARRAY(dtf_column *, count);
    bool decoded = false;
    dtf_status status = DTF_OK;
    for (int first = 0; !status && first < count; first++) {
        if (columns[first].numbers)
            continue;
        dtf_decoding decoding = {.columns = group, .files = &columns[first].files, .options = options, .cache = &cache};
        for (int i = first; i < count; i++)
            if (columns[i].key.group == columns[first].key.group)
                group[decoding.count++] = &columns[i];
        status = open_group(&decoding, &decoded);
    }
    if (decoded)
        dtf_cache_trim(&cache);
    return status;
}
