#include "data/fit.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/headroom.h"
#include "base/json.h"
#include "data/coder.h"
#include "data/scale.h"

enum { BLOCK = 1 << 14, LONGEST_FIT = 1 << 28 };

bool dtf_column_lacks_fit(const dtf_column *column) {
    return !column->source.fit && (column->source.auto_classes || column->source.scale != DTF_NO_OPTION);
}

dtf_status dtf_column_set_fit(dtf_column *column, json_t *fit) {
    DTF_TRY(dtf_source_check_fit(&column->source, fit));
    json_object_set(column->options, DTF_FIT_KEY, fit);
    column->source.fit = fit;
    column->source.fitted_classes = json_object_get(fit, "classes");
    return DTF_OK;
}

// --- The cache

static dtf_cache_key key_for(dtf_cache_key unfitted, const char *text) {
    return (dtf_cache_key){unfitted.group, XXH3_64bits_withSeed(text, text ? strlen(text) : 0, unfitted.member)};
}

dtf_cache_key dtf_fitted_key(const dtf_column *column, dtf_cache_key unfitted) {
    DTF_AUTO_FREE char *text =
        column->source.fit ? json_dumps(column->source.fit, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    return text ? key_for(unfitted, text) : unfitted;
}

bool dtf_column_load_fit(dtf_column *column, const dtf_cache *cache, dtf_cache_key unfitted) {
    if (!dtf_column_lacks_fit(column))
        return true;
    DTF_CLEANUP(dtf_close_at) int fd = dtf_cache_find(cache, key_for(unfitted, "fit"));
    struct stat info;
    if (fd < 0 || fstat(fd, &info) != 0 || info.st_size > LONGEST_FIT)
        return false;
    DTF_AUTO_FREE char *text = malloc((size_t)info.st_size + 1);
    json_auto_t *fit = NULL;
    if (text && pread(fd, text, (size_t)info.st_size, 0) == info.st_size)
        dtf_status_free(dtf_json_parse(text, (size_t)info.st_size, DTF_JSON_MAX_MEMORY, &fit));
    if (fit)
        dtf_status_free(dtf_column_set_fit(column, fit));
    return !dtf_column_lacks_fit(column);
}

static dtf_status store_fit(const dtf_fitting *fitting, const dtf_cache *cache) {
    DTF_AUTO_FREE char *text = json_dumps(fitting->column->source.fit, JSON_COMPACT);
    dtf_cache_key key = key_for(fitting->unfitted, "fit");
    DTF_CLEANUP(dtf_cache_discard) dtf_cache_draft draft = {0};
    DTF_CLEANUP(dtf_close_at) int fd = -1;
    DTF_TRY(dtf_cache_begin(cache, key, &draft));
    DTF_TRY(dtf_cache_write(&draft, text, text ? strlen(text) : 0));
    return dtf_cache_commit(cache, key, &draft, &fd);
}

// --- Classes

static dtf_status count_sightings(const dtf_column *raw, const dtf_census *census, int64_t **sightings) {
    DTF_TRY(dtf_check_headroom((double)census->count * sizeof **sightings, "counting the texts of a column"));
    *sightings = DTF_NEW_ARRAY(int64_t, census->count + 1);
    DTF_AUTO_FREE int64_t *block = DTF_NEW_ARRAY(int64_t, BLOCK);
    for (int64_t done = 0; done < raw->count; done += BLOCK) {
        int64_t count = DTF_MIN(raw->count - done, BLOCK);
        dtf_column_read(raw, done, count, DTF_INT64, block);
        for (int64_t i = 0; i < count; i++)
            ++(*sightings)[block[i] < 0 ? census->count : block[i]];
    }
    return DTF_OK;
}

// Turns each number's count of sightings into its index.
static dtf_status index_census(const dtf_census *census, const dtf_coder *coder, int64_t *numbers) {
    const dtf_source *source = &coder->column->source;
    const char *rare = NULL;
    for (int i = 0; i < DTF_CENSUS_SHARDS; i++) {
        const dtf_vocabulary *words = &census->shards[i].words;
        for (const dtf_word *word = words->slots; word && word < words->slots + words->capacity; word++) {
            if (!word->text)
                continue;
            int64_t index = dtf_vocabulary_find(&coder->classes, word->text, word->length);
            if (index < 0 && numbers[word->number] && (!rare || strcmp(word->text, rare) < 0))
                rare = word->text;
            numbers[word->number] = index < 0 ? (int64_t)json_array_size(source->fitted_classes) : index;
        }
    }
    if (coder->has_missing)
        dtf_numbers_convert(coder->stored, coder->missing, 1, DTF_INT64, &numbers[census->count]);
    return rare && source->labels ? dtf_coder_unknown_class(coder, rare) : DTF_OK;
}

static dtf_status append_indexes(const dtf_fitting *fitting, const dtf_column *raw, int64_t *sightings) {
    dtf_column *column = fitting->column;
    DTF_CLEANUP(dtf_coders_free) dtf_coders coders = {0};
    DTF_TRY(dtf_coders_init(&(dtf_decoding){.columns = &column, .count = 1}, &coders));
    const dtf_coder *coder = coders.items;
    DTF_TRY(index_census(fitting->census, coder, sightings));
    DTF_AUTO_FREE int64_t *block = DTF_NEW_ARRAY(int64_t, BLOCK);
    DTF_AUTO_FREE char *coded = DTF_NEW_ARRAY(char, BLOCK * sizeof(int64_t));
    for (int64_t done = 0, bad; done < raw->count; done += BLOCK) {
        int64_t count = DTF_MIN(raw->count - done, BLOCK);
        dtf_column_read(raw, done, count, DTF_INT64, block);
        for (int64_t i = 0; i < count; i++) {
            if (block[i] < 0)
                memcpy(coded + (size_t)i * coder->size, coder->missing, coder->size);
            else
                dtf_coder_put(coder, sightings[block[i]], coded + (size_t)i * coder->size);
        }
        DTF_TRY(dtf_column_append(column, column->stored, coded, count, &bad));
    }
    return DTF_OK;
}

dtf_status dtf_column_check_room(const dtf_column *column, const dtf_value_bound *bound) {
    int64_t classes = (int64_t)json_array_size(column->source.fitted_classes);
    const json_t *one_hot = column->source.one_hot;
    if (one_hot && classes > dtf_json_int_at(one_hot, "depth"))
        return dtf_invalid("\"%s\" has %" PRId64 " classes, but the depth of node \"%s\" is %" PRId64
                           "; make it %" PRId64,
                           column->placeholder, classes, dtf_json_string_at(one_hot, "node"),
                           dtf_json_int_at(one_hot, "depth"), classes);
    if (!classes || !bound->node || bound->most >= classes - (column->span.most < classes))
        return DTF_OK;
    if (column->source.labels)
        return dtf_invalid("\"%s\" has %" PRId64 " classes, but node \"%s\" has room for %" PRId64, column->placeholder,
                           classes, bound->node, bound->most + 1);
    return dtf_invalid("\"%s\" has %" PRId64
                       " classes and one index more for any other text, but node \"%s\" has room for "
                       "%" PRId64 "; give it %" PRId64 " rows, or look them up in a Table, which needs no size",
                       column->placeholder, classes, bound->node, bound->most + 1, classes + 1);
}

// --- From provisional numbers to the column's own

dtf_status dtf_fitting_begin(dtf_fitting *fitting, dtf_column *column, const dtf_cache *cache, dtf_cache_key unfitted) {
    bool counts = column->source.auto_classes && !column->source.fit, scales = column->source.scale != DTF_NO_OPTION;
    *fitting = (dtf_fitting){column, unfitted, column->spec.dtype, .provisional = counts || scales};
    column->key = fitting->provisional ? key_for(unfitted, "provisional") : dtf_fitted_key(column, unfitted);
    if (counts) {
        column->source.census = fitting->census = dtf_census_new();
        column->spec.dtype = DTF_INT64;
    }
    DTF_TRY(dtf_column_begin(column, cache));
    if (scales)
        column->stored = DTF_NUMBER_F64;
    return DTF_OK;
}

static void end_census(dtf_fitting *fitting) {
    fitting->column->source.census = NULL;
    fitting->column->spec.dtype = fitting->dtype;
}

void dtf_fitting_free(dtf_fitting *fitting) {
    if (fitting->census)
        end_census(fitting);
    dtf_census_free(fitting->census);
}

// A copy that has the mapping, and borrows all else.
static dtf_column take_entry(dtf_column *column) {
    dtf_column raw = *column;
    column->numbers = NULL;
    column->fd = -1;
    column->file_facts = NULL;
    column->ends = (dtf_list_ends){0};
    return raw;
}

static void drop_entry(dtf_column *raw) {
    dtf_column_map(raw, -1);
}

static dtf_status copy_lists(const dtf_column *raw, dtf_column *column) {
    DTF_AUTO_FREE uint32_t *lengths = DTF_NEW_ARRAY(uint32_t, BLOCK);
    for (int64_t done = 0; done < raw->ends.count; done += BLOCK) {
        int64_t count = DTF_MIN(raw->ends.count - done, BLOCK);
        for (int64_t i = 0; i < count; i++)
            lengths[i] = (uint32_t)(dtf_list_start(&raw->ends, done + i + 1) - dtf_list_start(&raw->ends, done + i));
        DTF_TRY(dtf_column_append_lengths(column, lengths, (size_t)count));
    }
    return DTF_OK;
}

static dtf_status fit(const dtf_fitting *fitting, const dtf_column *raw, const int64_t *sightings) {
    json_auto_t *found = NULL;
    if (fitting->census) {
        json_t *classes = NULL;
        DTF_TRY(dtf_census_classes(fitting->census, sightings, DTF_MAX(raw->source.min_count, 1), &classes));
        found = json_pack("{s:o}", "classes", classes);
    } else {
        DTF_TRY(dtf_scale_fit(raw, &found));
    }
    return dtf_column_set_fit(fitting->column, found);
}

static dtf_status derive(dtf_fitting *fitting, const dtf_cache *cache) {
    dtf_column *column = fitting->column;
    dtf_cache_remove(cache, column->key);
    DTF_CLEANUP(drop_entry) dtf_column raw = take_entry(column);
    end_census(fitting);
    DTF_AUTO_FREE int64_t *sightings = NULL;
    if (fitting->census)
        DTF_TRY(count_sightings(&raw, fitting->census, &sightings));
    if (dtf_column_lacks_fit(column)) {
        DTF_TRY(fit(fitting, &raw, sightings));
        DTF_TRY(store_fit(fitting, cache));
    }
    column->key = dtf_fitted_key(column, fitting->unfitted);
    DTF_TRY(dtf_column_begin(column, cache));
    DTF_TRY(copy_lists(&raw, column));
    DTF_TRY(sightings ? append_indexes(fitting, &raw, sightings) : dtf_scale_append(&raw, column));
    column->missing = raw.missing;
    json_array_extend(column->file_facts, raw.file_facts);
    return dtf_column_finish(column, cache);
}

dtf_status dtf_fitting_finish(dtf_fitting *fitting, const dtf_cache *cache) {
    const dtf_column *column = fitting->column;
    DTF_TRY(dtf_column_finish(fitting->column, cache));
    return fitting->provisional ? dtf_context(derive(fitting, cache), "%s: for placeholder \"%s\"",
                                              column->files.items[0].path, column->placeholder)
                                : DTF_OK;
}
