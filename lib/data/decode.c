#include "data/decode.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/headroom.h"
#include "data/crops.h"
#include "data/decode_jsonl.h"
#include "data/decode_parquet.h"
#include "data/fit.h"

// Raised whenever the same files and options would decode differently, so that old entries are not used.
enum { DECODER_VERSION = 9 };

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

// `keys` are the columns' own, but for their fits.
static bool load_all(dtf_decoding *decoding, const dtf_cache_key *keys) {
    for (size_t i = 0; i < decoding->count; i++) {
        dtf_column *column = decoding->columns[i];
        if (!dtf_column_load_fit(column, decoding->cache, keys[i]))
            return false;
        column->key = dtf_fitted_key(column, keys[i]);
        if (!dtf_column_map(column, dtf_cache_find(decoding->cache, column->key)))
            return false;
    }
    return true;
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
    [DTF_DATA_PARQUET] = {dtf_measure_parquet, dtf_decode_parquet},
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

typedef struct {
    dtf_fitting *items;
    size_t count;
} fitting_list;

static void free_fittings(fitting_list *fittings) {
    DTF_EACH (fitting, fittings)
        dtf_fitting_free(fitting);
    free(fittings->items);
}

static dtf_status decode(dtf_decoding *decoding, const dtf_cache_key *keys) {
    enum { COLUMN_BYTES = 1 << 19 }; // a piece of the cache's file, and a block to hash
    DTF_TRY(dtf_check_headroom((double)decoding->count * COLUMN_BYTES, "decoding %s for %zu placeholders",
                               decoding->files->items[0].path, decoding->count));
    dtf_data_files_settle(decoding->files);
    DTF_CLEANUP(free_fittings) fitting_list fittings = {DTF_NEW_ARRAY(dtf_fitting, decoding->count), decoding->count};
    for (size_t i = 0; i < decoding->count; i++)
        DTF_TRY(dtf_fitting_begin(&fittings.items[i], decoding->columns[i], decoding->cache, keys[i]));
    DTF_TRY(decoders[decoding->columns[0]->format].decode(decoding));
    DTF_TRY(dtf_data_files_check_unchanged(decoding->files));
    DTF_EACH (fitting, &fittings)
        DTF_TRY(dtf_fitting_finish(fitting, decoding->cache));
    decoding->next_report = 0;
    return report(decoding, decoding->files->items[decoding->files->count - 1].path, decoding->bytes);
}

static dtf_status load_or_decode(dtf_decoding *decoding, const dtf_cache_key *keys, bool *decoded) {
    if (load_all(decoding, keys))
        return DTF_OK;
    DTF_EACH (file, decoding->files)
        decoding->bytes += file->bytes;
    dtf_status status = wait_for_turn(decoding);
    if (!status && !load_all(decoding, keys)) {
        *decoded = true;
        status = decode(decoding, keys);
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

static uint64_t member_key(const dtf_column *column, bool by_names) {
    static const char *const irrelevant[] = {
        "path",        "format",      DTF_REPLACED_KEY, DTF_TRAINED_ON_KEY, DTF_FIT_KEY,
        DTF_MODEL_KEY, DTF_NAMES_KEY, DTF_ONE_HOT_KEY,  DTF_WHOLE_SPLIT_KEY};
    json_t *options = json_copy(column->options);
    for (size_t i = 0; i < DTF_COUNT(irrelevant); i++)
        json_object_del(options, irrelevant[i]);
    if (!column->source.auto_classes)
        json_object_del(options, DTF_LABELS_KEY);
    if (column->source.hash_buckets == DTF_NO_OPTION)
        json_object_del(options, DTF_FIRST_RELEASE_KEY);
    if (by_names && column->trained_names)
        json_object_set(options, DTF_TRAINED_ON_KEY, column->trained_names);
    if (column->format == DTF_DATA_TFRECORD && !column->source.feature)
        json_object_set_new(options, "feature", json_string_nocheck(column->placeholder));
    if (dtf_source_is_cropped(&column->source))
        json_object_set_new(options, "_cropped", json_true());
    // Open axes refuse some files that a fixed shape of the same width reads, and choose a table's columns otherwise.
    // So does another order of fixed axes.
    if (dtf_column_is_open(column) || column->spec.shape.rank > 1)
        json_object_set_new(options, "_shape",
                            dtf_shape_to_json(dtf_column_is_open(column) ? &column->asked : &column->spec.shape));
    return hash_json(json_pack("[o, i, I]", options, (int)column->spec.dtype, (json_int_t)column->width), 0);
}

// Which row of a table is its header depends on all that is asked of it, so the whole request is in each key.
static dtf_cache_key *make_keys(const dtf_decoding *decoding, bool by_names) {
    dtf_cache_key *keys = DTF_NEW_ARRAY(dtf_cache_key, decoding->count);
    uint64_t all = 0;
    for (size_t i = 0; i < decoding->count; i++) {
        keys[i] = (dtf_cache_key){decoding->columns[i]->key.group, member_key(decoding->columns[i], by_names)};
        all += keys[i].member;
    }
    for (size_t i = 0; decoding->columns[0]->format == DTF_DATA_CSV && i < decoding->count; i++)
        keys[i].member = XXH3_64bits_withSeed(&all, sizeof all, keys[i].member);
    return keys;
}

// A run that resumes knows the names that its first part found, and need not decode the same files again for that. A
// fit that is still to be made would be taken from the wrong columns, though.
static bool load_as_first_read(dtf_decoding *decoding, const dtf_cache_key *keys) {
    bool has_names = false;
    for (size_t i = 0; i < decoding->count; i++) {
        if (dtf_column_lacks_fit(decoding->columns[i]))
            return false;
        has_names |= decoding->columns[i]->trained_names != NULL;
    }
    bool same = has_names && load_all(decoding, keys);
    for (size_t i = 0; same && i < decoding->count; i++) {
        const dtf_column *column = decoding->columns[i];
        same = !column->trained_names ||
               json_equal(column->trained_names, json_object_get(json_array_get(column->file_facts, 0), "names"));
    }
    return same;
}

static dtf_status open_group(dtf_decoding *decoding, bool *decoded) {
    DTF_TRY(settle_open_axes(decoding));
    DTF_AUTO_FREE dtf_cache_key *keys = make_keys(decoding, true), *first_keys = make_keys(decoding, false);
    return load_as_first_read(decoding, first_keys) ? DTF_OK : load_or_decode(decoding, keys, decoded);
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
