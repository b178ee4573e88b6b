#include "data/json_keys.h"

#include <inttypes.h>
#include <string.h>

#include "data/choice.h"
#include "data/detect.h"
#include "data/json_line.h"

typedef struct {
    dtf_decoding *decoding;
    dtf_json_keys *keys;
    dtf_json_key start; // before the first
    json_t *named;      // the names that the sources give, as a set
    json_t *unmet;      // those of them without a value so far
    size_t count;
    dtf_text scratch;
} survey;

static void free_survey(survey *self) {
    json_decref(self->named);
    json_decref(self->unmet);
    free(self->scratch.chars);
}

dtf_status dtf_jsonl_open(const char *path, dtf_records *records) {
    DTF_TRY(dtf_stream_open(path, &records->stream));
    size_t length;
    const unsigned char *head = dtf_stream_head(records->stream, &length);
    DTF_TRY(dtf_refuse_foreign_format(path, head, length));
    DTF_TRY(dtf_text_stream_open(records->stream, NULL, &records->text));
    return dtf_records_fill(records, "line");
}

dtf_json_key *dtf_json_key_find(const dtf_json_keys *keys, const json_t *record, const char *name) {
    dtf_json_key *key = dtf_map_get(&keys->exact, name);
    if (key)
        return key;
    DTF_AUTO_FREE char *lower = dtf_folded_name(name);
    key = dtf_map_get(&keys->lower, lower);
    return key && !json_object_get(record, key->name) ? key : NULL;
}

static void seek(survey *self, json_t *items) {
    int64_t first, last;
    for (size_t i = 0; i < dtf_item_count(items); i++) {
        const json_t *item = dtf_item_at(items, i);
        if (json_is_string(item) && !dtf_column_span(item, &first, &last)) {
            json_object_set_new(self->named, json_string_value(item), json_true());
            json_object_set_new(self->unmet, json_string_value(item), json_true());
        }
    }
}

static void meet(survey *self, const char *name) {
    if (json_object_get(self->named, name)) {
        json_object_del(self->unmet, name);
        return;
    }
    DTF_AUTO_FREE char *lower = dtf_folded_name(name);
    const char *sought;
    json_t *value;
    void *later;
    json_object_foreach_safe(self->unmet, later, sought, value) {
        DTF_AUTO_FREE char *sought_lower = dtf_folded_name(sought);
        if (strcmp(lower, sought_lower) == 0)
            json_object_del(self->unmet, sought);
    }
}

// A new key goes after the one that it follows in its record, so that those which earlier records lack find their
// place.
static dtf_status find_or_add(survey *self, const json_t *record, const char *name, dtf_json_key **key) {
    dtf_json_keys *keys = self->keys;
    dtf_json_key *before = *key;
    *key = dtf_json_key_find(keys, record, name);
    bool is_named_apart = *key && strcmp((*key)->name, name) != 0 && json_object_get(self->named, name) &&
                          json_object_get(self->named, (*key)->name);
    if (*key && !is_named_apart)
        return DTF_OK;
    if (++self->count > DTF_MAX_TABLE_COLUMNS)
        return dtf_invalid("found more than the limit of %d different keys", DTF_MAX_TABLE_COLUMNS);
    *key = DTF_ARENA_ARRAY(&keys->arena, dtf_json_key, 1);
    **key = (dtf_json_key){.name = dtf_arena_strdup(&keys->arena, name), .next = before->next};
    before->next = *key;
    DTF_AUTO_FREE char *lower = dtf_folded_name(name);
    dtf_map_put(&keys->exact, (*key)->name, *key);
    if (!dtf_map_get(&keys->lower, lower))
        dtf_map_put(&keys->lower, dtf_arena_strdup(&keys->arena, lower), *key);
    return DTF_OK;
}

static int64_t count_numbers(const json_t *value) {
    int64_t count = 1;
    for (; json_is_array(value); value = json_array_get(value, 0))
        count *= (int64_t)json_array_size(value);
    return count;
}

static dtf_status take_line(survey *self, const char *line, size_t length) {
    json_auto_t *record = NULL;
    DTF_TRY(dtf_json_line_parse(line, length, &self->scratch, &record));
    self->keys->records += record != NULL;
    dtf_json_key *key = &self->start;
    const char *name;
    json_t *member;
    json_object_foreach (record, name, member) {
        DTF_TRY(find_or_add(self, record, name, &key));
        key->is_list |= json_is_array(member);
        dtf_value value;
        bool is_null = dtf_json_line_value(member, &value) && dtf_json_line_is_missing(value);
        if (key->has_value || is_null)
            continue;
        key->has_value = true;
        key->numbers = count_numbers(member);
        meet(self, key->name);
    }
    return DTF_OK;
}

static bool goes_on(const survey *self) {
    return self->keys->records < DTF_SURVEYED_RECORDS || json_object_size(self->unmet) > 0;
}

static dtf_status take_file(survey *self, const char *path) {
    DTF_CLEANUP(dtf_records_close) dtf_records records = {.place = 1};
    DTF_TRY(dtf_jsonl_open(path, &records));
    const dtf_data_options *options = self->decoding->options;
    while (goes_on(self) && (!records.ended || records.start < records.length)) {
        const char *line = records.bytes + records.start;
        size_t left = records.length - records.start;
        const char *stop = memchr(line, '\n', left);
        // A file that is one long array is refused for that, and not for its length.
        if (!stop && !records.ended && !(left > 0 && *line == '[')) {
            if (options && options->cancel && atomic_load(options->cancel))
                return dtf_fail(DTF_CANCELLED, "reading %s was cancelled", path);
            DTF_TRY(dtf_records_fill(&records, "line"));
            continue;
        }
        size_t length = stop ? (size_t)(stop - line) : left;
        DTF_TRY_IN(take_line(self, line, length), "%s: line %" PRId64, path, records.place);
        records.start += length + (stop != NULL);
        records.place++;
    }
    return DTF_OK;
}

static void make_header(const survey *self) {
    dtf_json_keys *keys = self->keys;
    const char **names = DTF_ARENA_ARRAY(&keys->arena, const char *, self->count);
    bool *lists = DTF_ARENA_ARRAY(&keys->arena, bool, self->count);
    keys->by_cell = DTF_ARENA_ARRAY(&keys->arena, dtf_json_key *, self->count);
    keys->header = (dtf_header){.names = names, .lists = lists};
    for (dtf_json_key *key = self->start.next; key; key = key->next) {
        key->cell = keys->header.cells++;
        keys->by_cell[key->cell] = key;
        names[key->cell] = key->name;
        lists[key->cell] = key->is_list;
    }
}

dtf_status dtf_json_keys_survey(dtf_decoding *decoding, dtf_json_keys *keys) {
    DTF_CLEANUP(free_survey) survey self = {decoding, keys, .named = json_object(), .unmet = json_object()};
    for (size_t i = 0; i < decoding->count; i++) {
        const dtf_column *column = decoding->columns[i];
        seek(&self, column->source.columns ? column->source.columns : column->trained_names);
    }
    for (size_t i = 0; i < decoding->files->count && goes_on(&self); i++)
        DTF_TRY(take_file(&self, decoding->files->items[i].path));
    make_header(&self);
    return DTF_OK;
}

void dtf_json_keys_free(dtf_json_keys *keys) {
    dtf_map_free(&keys->exact);
    dtf_map_free(&keys->lower);
    dtf_arena_free(&keys->arena);
}
