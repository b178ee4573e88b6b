#include "data/decode_jsonl.h"

#include <inttypes.h>

#include "data/coder.h"
#include "data/json_keys.h"
#include "data/json_line.h"
#include "data/last_row.h"
#include "data/mixed_dates.h"
#include "data/presence.h"

// Settled once for all the files.
typedef struct {
    dtf_json_keys keys;
    dtf_choice choice;
    dtf_coders coders;
    const dtf_records *records; // of the file that is being read
    int64_t skipped;            // the offset of a line in it that is left out, or -1
} plan;

static void free_plan(plan *wanted) {
    dtf_coders_free(&wanted->coders);
    dtf_choice_free(&wanted->choice);
    dtf_json_keys_free(&wanted->keys);
}

// --- Values

typedef struct {
    const dtf_coder *coder;
    int64_t position;
    dtf_coded *out;
} sink;

static dtf_status add_scalar(const sink *to, const json_t *json) {
    dtf_value value;
    if (!dtf_json_line_value(json, &value))
        return dtf_invalid(
            json_is_array(json)
                ? "found a list, expected a single value as in the list's first item"
                : "found an object, expected a value or a list; flatten it, or if this is the whole "
                  "table, write an object for each row, as to_json(orient=\"records\", lines=True) does");
    if (dtf_json_line_is_missing(value) && to->coder->kind != DTF_CODE_CARRIED)
        value.kind = DTF_VALUE_NULL;
    return dtf_coder_add(to->coder, to->position, value, to->out);
}

static dtf_status add_nested(const sink *to, const json_t *json, const dtf_shape *shape, int axis) {
    if (axis == shape->rank)
        return add_scalar(to, json);
    if (!json_is_array(json) || (int64_t)json_array_size(json) != shape->dims[axis])
        return dtf_invalid("found lists inside a list that differ in length, expected %" PRId64 " items in each",
                           shape->dims[axis]);
    for (size_t i = 0; i < json_array_size(json); i++)
        DTF_TRY(add_nested(to, json_array_get(json, i), shape, axis + 1));
    return DTF_OK;
}

// The lists inside a list are the example's last axes. They may also be flattened into fewer.
static dtf_status check_items(const dtf_column *column, const dtf_shape *nested) {
    const dtf_shape *example = &column->spec.shape;
    bool lists = column->lists.per_example, fits = true;
    int inner = nested->rank - 1, axes = example->rank - 1 - (lists ? column->lists.axis : 0);
    for (int back = 1; inner <= axes && back <= inner; back++)
        fits = fits && nested->dims[nested->rank - back] == example->dims[example->rank - back];
    if (fits && (!lists || inner == 0 || dtf_shape_span(nested, 1, nested->rank) == column->lists.item_width))
        return DTF_OK;
    return dtf_invalid("found lists of shape %s, expected examples of shape %s for placeholder \"%s\"",
                       dtf_shape_text(nested).chars, dtf_shape_text(&column->asked).chars, column->placeholder);
}

static dtf_status add_list(const sink *to, const json_t *list) {
    if (to->coder->kind == DTF_CODE_CARRIED)
        return dtf_invalid("--carry takes a column of single values, found a list");
    dtf_shape nested = {0};
    for (const json_t *first = list; json_is_array(first); first = json_array_get(first, 0)) {
        if (nested.rank == DTF_MAX_RANK)
            return dtf_invalid("found lists nested deeper than the limit of %d", DTF_MAX_RANK);
        nested.dims[nested.rank++] = (int64_t)json_array_size(first);
    }
    DTF_TRY(add_nested(to, list, &nested, 0));
    return check_items(to->coder->column, &nested);
}

// `shares` is true if the example has other cells.
static dtf_status add_cell(const sink *to, const dtf_json_key *key, const json_t *json, bool shares) {
    const dtf_column *column = to->coder->column;
    size_t start = to->out->bytes.count;
    bool as_list = !column->source.carried && (key->is_list || column->lists.per_example);
    dtf_value value;
    if (json_is_array(json))
        DTF_TRY(add_list(to, json));
    else if (!as_list || !dtf_json_line_value(json, &value) || !dtf_json_line_is_missing(value))
        DTF_TRY(add_scalar(to, json));
    if (column->lists.per_example || !shares || to->coder->splits)
        return dtf_coded_end_cell(column, to->out);
    // Otherwise one key's values would move into the next one's places.
    int64_t count = (int64_t)((to->out->bytes.count - start) / to->coder->size);
    int64_t first = key->has_value ? key->numbers : 1;
    if (count == first)
        return DTF_OK;
    return dtf_invalid("found %" PRId64 " value%s, but an earlier record has %" PRId64
                       "; a list that differs in length "
                       "needs a named axis or \"pad\"",
                       count, count == 1 ? "" : "s", first);
}

// --- Lines

// What a key has in the current line, which is nothing if `line` is another.
typedef struct {
    const json_t *value;
    const char *line;
} member;

static bool excepts(const dtf_column *column, const char *name) {
    DTF_AUTO_FREE char *lower = dtf_folded_name(name);
    for (size_t i = 0; i < dtf_item_count(column->source.except); i++) {
        const char *excepted = json_string_value(dtf_item_at(column->source.except, i));
        DTF_AUTO_FREE char *excepted_lower = excepted ? dtf_folded_name(excepted) : NULL;
        if (excepted_lower && strcmp(lower, excepted_lower) == 0)
            return true;
    }
    return false;
}

// A source that takes whatever columns there are must not pass over one.
static dtf_status check_new_key(const plan *wanted, const char *name) {
    DTF_EACH (coder, &wanted->coders) {
        const dtf_column *column = coder->column;
        if (!dtf_names_a_column(column->source.columns) && !column->trained_names && !column->source.carried &&
            !excepts(column, name))
            return dtf_invalid("found the key %s, which the first %" PRId64 " records lack; list the \"columns\" of "
                               "placeholder \"%s\" by name",
                               dtf_quote_text(name, strlen(name)).chars, wanted->keys.records, column->placeholder);
    }
    return DTF_OK;
}

static dtf_status find_members(const plan *wanted, json_t *record, const char *line, member *members, int64_t *having) {
    const char *name;
    json_t *value;
    json_object_foreach (record, name, value) {
        const dtf_json_key *key = dtf_json_key_find(&wanted->keys, record, name);
        if (key)
            having[key->cell]++;
        if (!key)
            DTF_TRY(check_new_key(wanted, name));
        else if (members[key->cell].line == line)
            return dtf_invalid("found the key %s twice, in different letter cases",
                               dtf_quote_text(key->name, strlen(key->name)).chars);
        else
            members[key->cell] = (member){value, line};
    }
    return DTF_OK;
}

static dtf_status add_example(const plan *wanted, size_t index, const char *line, const member *members,
                              dtf_coded *out) {
    const dtf_cell_list *cells = &wanted->choice.chosen[index];
    sink to = {&wanted->coders.items[index], 0, out};
    const dtf_json_key *key = NULL;
    for (; to.position < (int64_t)cells->count; to.position++) {
        size_t cell = cells->items[to.position];
        const json_t *value = members[cell].line == line ? members[cell].value : NULL;
        key = wanted->keys.by_cell[cell];
        DTF_TRY_IN(add_cell(&to, key, value, cells->count > 1), "%skey %s", value ? "" : "absent ",
                   dtf_quote_text(key->name, strlen(key->name)).chars);
    }
    dtf_status status = dtf_coded_end_example(to.coder->column, out);
    if (!status || cells->count != 1)
        return status;
    return dtf_context(status, "key %s", dtf_quote_text(key->name, strlen(key->name)).chars);
}

static dtf_status parse_lines(const void *context, dtf_part *part) {
    const plan *wanted = context;
    DTF_AUTO_FREE member *members = DTF_NEW_ARRAY(member, wanted->keys.header.cells);
    DTF_AUTO_FREE dtf_text scratch = {0};
    for (; dtf_part_has_more(part); part->places++) {
        const char *line = part->at, *stop = memchr(line, '\n', (size_t)(part->end - line));
        if (!stop && !part->last)
            break;
        json_auto_t *record = NULL;
        if (wanted->records->offset + (line - wanted->records->bytes) != wanted->skipped)
            DTF_TRY(dtf_json_line_parse(line, (size_t)((stop ? stop : part->end) - line), &scratch, &record));
        part->empty_rows += !record;
        DTF_TRY(find_members(wanted, record, line, members, part->tallies));
        for (size_t i = 0; record && i < wanted->coders.count; i++)
            DTF_TRY(add_example(wanted, i, line, members, &part->columns[i]));
        dtf_part_count_output(part);
        part->at = stop ? stop + 1 : part->end;
    }
    return DTF_OK;
}

static const char *cut_lines(const char *from, const char *limit, const char *end) {
    (void)end;
    const char *stop = memrchr(from, '\n', (size_t)(limit - from));
    return stop ? stop + 1 : from;
}

// --- Files

static dtf_status choose(dtf_decoding *decoding, plan *wanted) {
    DTF_TRY(dtf_json_keys_survey(decoding, &wanted->keys));
    DTF_AUTO_FREE char *files = dtf_data_files_text(decoding->files);
    if (wanted->keys.header.cells == 0)
        return dtf_invalid("found no examples for \"%s\" in %s", decoding->columns[0]->placeholder, files);
    return dtf_context(dtf_choose_cells(decoding, &wanted->keys.header, NULL, &wanted->choice), "%s", files);
}

dtf_status dtf_read_jsonl_names(dtf_column *column, json_t **names) {
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(choose(&(dtf_decoding){.columns = &column, .count = 1, .files = &column->files}, &wanted));
    *names = dtf_choice_names(&wanted.choice, 0);
    return DTF_OK;
}

dtf_status dtf_measure_jsonl(dtf_decoding *decoding, const char *path) {
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(choose(decoding, &wanted));
    return dtf_choice_settle(&wanted.choice, decoding, path);
}

// `presence` has a place for each key.
static dtf_status decode_file(dtf_decoding *decoding, plan wanted, const char *path, dtf_presence *presence) {
    static const dtf_record_format format = {"line", cut_lines, parse_lines};
    size_t cells = wanted.keys.header.cells;
    DTF_AUTO_FREE int64_t *having = DTF_NEW_ARRAY(int64_t, cells);
    DTF_CLEANUP(dtf_records_close)
    dtf_records records = {.decoding = decoding, .place = 1, .tallies = having, .tally_count = cells};
    wanted.records = &records;
    DTF_TRY(dtf_jsonl_open(path, &records));
    DTF_TRY(dtf_check_last_json_line(&records, &wanted.keys, &wanted.skipped));
    DTF_TRY(dtf_records_decode(&records, &format, &wanted));
    DTF_TRY(dtf_check_mixed_dates(&wanted.choice, decoding, path));
    for (size_t cell = 0; cell < cells; cell++)
        dtf_presence_add_file(&presence[cell], path, having[cell], records.place - 1 - records.empty_rows);
    dtf_decoding_end_file(decoding, records.stream, NULL);
    dtf_choice_add_facts(&wanted.choice, decoding);
    return DTF_OK;
}

dtf_status dtf_decode_jsonl(dtf_decoding *decoding) {
    DTF_CLEANUP(free_plan) plan wanted = {0};
    DTF_TRY(choose(decoding, &wanted));
    DTF_TRY(dtf_choice_settle(&wanted.choice, decoding, decoding->files->items[0].path));
    DTF_TRY(dtf_coders_init(decoding, &wanted.coders));
    DTF_AUTO_FREE dtf_presence *presence = DTF_NEW_ARRAY(dtf_presence, wanted.keys.header.cells);
    DTF_EACH (file, decoding->files)
        DTF_TRY(decode_file(decoding, wanted, file->path, presence));
    for (size_t i = 0; i < decoding->count; i++)
        DTF_EACH (cell, &wanted.choice.chosen[i])
            DTF_TRY(dtf_presence_check(&presence[*cell], "key", wanted.keys.header.names[*cell], true));
    return DTF_OK;
}
