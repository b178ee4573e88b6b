// Values that stand for things: classes, hash buckets and keys.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "data/census.h"
#include "data/coder_kinds.h"
#include "formats/csv.h"

static bool has_text(dtf_value value) {
    return value.kind == DTF_VALUE_TEXT || value.kind == DTF_VALUE_CELL;
}

static const char *class_text(const json_t *item, char room[24]) {
    if (json_is_string(item))
        return json_string_value(item);
    (void)snprintf(room, 24, "%" PRId64, (int64_t)json_integer_value(item));
    return room;
}

// "POSITION:", and its length.
static size_t write_prefix(int64_t position, char prefix[24]) {
    size_t digits = 1;
    for (int64_t rest = position; rest >= 10; rest /= 10)
        digits++;
    prefix[digits] = ':';
    for (size_t i = digits; i-- > 0; position /= 10)
        prefix[i] = (char)('0' + position % 10);
    return digits + 1;
}

static uint64_t seed_of(int64_t position) {
    char prefix[24];
    return dtf_hash_bytes(prefix, write_prefix(position, prefix));
}

// Those that are listed come first, so "1" and "1.0" may both be.
static void learn_classes(dtf_coder *coder, json_t *classes, bool respell) {
    size_t i;
    json_t *item;
    json_array_foreach (classes, i, item) {
        char room[24];
        dtf_value value = {.kind = DTF_VALUE_TEXT, .text = class_text(item, room)};
        value.length = strlen(value.text);
        DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {.text = value.text, .length = value.length};
        if (respell)
            dtf_status_free(dtf_spell(value, coder->style, &spelling));
        dtf_vocabulary_add(&coder->classes, spelling.text, spelling.length, (int64_t)i);
    }
}

dtf_status dtf_coder_learn_ids(dtf_coder *coder) {
    const dtf_source *source = &coder->column->source;
    learn_classes(coder, source->classes ? source->classes : source->fitted_classes, false);
    if (!source->verbatim)
        learn_classes(coder, source->classes, true);
    if (source->keys && coder->column->spec.dtype != DTF_INT64)
        return dtf_invalid("\"keys\" are int64, but the placeholder is %s", dtf_dtype_names[coder->column->spec.dtype]);
    if (source->hash_buckets == DTF_NO_OPTION)
        return DTF_OK;
    coder->buckets = (uint64_t)source->hash_buckets;
    coder->seed_count = DTF_MIN(DTF_MAX(coder->column->width, 64), DTF_MAX_TABLE_COLUMNS);
    coder->seeds = DTF_ARENA_ARRAY(&coder->arena, uint64_t, coder->seed_count);
    for (int64_t position = 0; position < coder->seed_count; position++)
        coder->seeds[position] = seed_of(position);
    return DTF_OK;
}

void dtf_coder_put_hash(const dtf_coder *coder, int64_t position, const char *text, size_t length, char *out) {
    uint64_t hash = position < coder->seed_count ? coder->seeds[position] : seed_of(position);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * DTF_FNV_PRIME;
    dtf_coder_put(coder, (int64_t)(hash % coder->buckets), out);
}

// A list of integers also takes "007", "1e3" and "true", which cannot be meant as anything else there.
static int64_t find_as_integer(const dtf_coder *coder, const char *text, size_t length) {
    int64_t index = -1, value;
    for (const char *mark = ".,"; index < 0 && *mark; mark++) {
        dtf_decimal number;
        char digits[24];
        if (dtf_decimal_parse(text, length, *mark, &number) && !number.grouped && !number.has_unit &&
            dtf_decimal_to_int64(&number, &value))
            index = dtf_vocabulary_find(&coder->classes, digits,
                                        (size_t)snprintf(digits, sizeof digits, "%" PRId64, value));
    }
    return index;
}

static dtf_value trimmed(const dtf_coder *coder, dtf_value value) {
    if (value.kind != DTF_VALUE_TEXT || !coder->texts_are_cells)
        return value;
    for (; value.length && dtf_csv_is_space(value.text[0]); value.length--)
        value.text++;
    while (value.length && dtf_csv_is_space(value.text[value.length - 1]))
        value.length--;
    return value;
}

static dtf_status spell(const dtf_coder *coder, dtf_value value, dtf_spelling *spelling) {
    if (!coder->column->source.verbatim || !has_text(value))
        return dtf_spell(value, coder->style, spelling);
    spelling->text = value.text;
    spelling->length = value.length;
    return DTF_OK;
}

static dtf_status find_listed(const dtf_coder *coder, dtf_value value, dtf_spelling *spelling, int64_t *index) {
    if (has_text(value) && (*index = dtf_vocabulary_find(&coder->classes, value.text, value.length)) >= 0)
        return DTF_OK;
    DTF_TRY(spell(coder, trimmed(coder, value), spelling));
    *index = dtf_vocabulary_find(&coder->classes, spelling->text, spelling->length);
    if (*index < 0)
        *index = find_as_integer(coder, spelling->text, spelling->length);
    return DTF_OK;
}

int64_t dtf_coder_find_class(const dtf_coder *coder, const char *text) {
    DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {0};
    dtf_value cell = {.kind = DTF_VALUE_CELL, .text = text, .length = strlen(text)};
    int64_t index = -1;
    if (coder->column->source.classes)
        dtf_status_free(find_listed(coder, cell, &spelling, &index));
    return index;
}

static const char *why_no_other(const dtf_source *source) {
    if (source->classes)
        return "";
    if (source->min_count > 1)
        return " (a loss takes only the labels that training has \"min_count\" times)";
    if (!source->trained_on)
        return " (those of the stored model; to add some, list all in \"classes\" with the new ones last, and to learn "
               "others, give the placeholder another name)";
    return " (a loss takes only training's labels; if these are spelt otherwise, list them in this source's "
           "\"classes\", in the same order)";
}

dtf_status dtf_coder_unknown_class(const dtf_coder *coder, const char *text) {
    const dtf_source *source = &coder->column->source;
    DTF_AUTO_FREE dtf_text known = {0};
    dtf_speller speller = {.wrong = text};
    json_t *classes = source->classes ? source->classes : source->fitted_classes, *item;
    size_t i;
    json_array_foreach (classes, i, item) {
        char room[24];
        const char *name = class_text(item, room);
        dtf_list_name(&known, name, strlen(name));
        if (json_is_string(item))
            dtf_speller_offer(&speller, name);
    }
    return dtf_invalid("found %s, expected one of the classes %s%s%s", dtf_quote_text(text, strlen(text)).chars,
                       dtf_text_get(&known), why_no_other(source), dtf_speller_hint(&speller).chars);
}

static dtf_status unknown_class(const dtf_coder *coder, const dtf_spelling *spelling) {
    DTF_AUTO_FREE char *text = dtf_format("%.*s", (int)DTF_MIN(spelling->length, 1000), spelling->text);
    return dtf_coder_unknown_class(coder, text);
}

static dtf_status add_listed(const dtf_coder *coder, dtf_value value, dtf_coded *out) {
    DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {0};
    int64_t index;
    DTF_TRY(find_listed(coder, value, &spelling, &index));
    value = trimmed(coder, value);
    if (index >= 0)
        dtf_coder_put(coder, index, dtf_coded_extend(out, coder->size));
    else if (has_text(value) && dtf_is_missing_value(value.text, value.length))
        return dtf_code_missing(coder, value, out);
    else
        return unknown_class(coder, &spelling);
    return DTF_OK;
}

static dtf_status add_fitted(const dtf_coder *coder, int64_t position, const dtf_spelling *spelling, dtf_coded *out) {
    const dtf_source *source = &coder->column->source;
    const char *text = spelling->text;
    size_t length = spelling->length;
    char placed[DTF_LONGEST_CLASS + 24];
    if (source->per_column && length <= DTF_LONGEST_CLASS) { // a longer text is no class either way
        size_t prefix = write_prefix(position, placed);
        memcpy(placed + prefix, text, length);
        text = placed;
        length += prefix;
    }
    int64_t index = dtf_vocabulary_find(&coder->classes, text, length);
    if (source->census)
        DTF_TRY(dtf_census_number(source->census, text, length, &index));
    if (index < 0 && source->labels && source->fitted_classes)
        return unknown_class(coder, spelling);
    dtf_coder_put(coder, index < 0 ? (int64_t)json_array_size(source->fitted_classes) : index,
                  dtf_coded_extend(out, coder->size));
    return DTF_OK;
}

bool dtf_coder_is_missing_cell(const dtf_coder *coder, dtf_value value) {
    const dtf_source *source = &coder->column->source;
    if (source->label != DTF_NO_OPTION) // a folder may well be named NA
        return false;
    bool as_cell = source->auto_classes || (coder->texts_are_cells && source->missing);
    if (value.kind != DTF_VALUE_CELL && !(value.kind == DTF_VALUE_TEXT && as_cell))
        return false;
    if (coder->kind == DTF_CODE_NUMBERS && value.length == 3 && memcmp(value.text, "NaT", 3) == 0)
        return true;
    if (!dtf_is_missing_value(value.text, value.length))
        return false;
    if (source->classes)
        return dtf_vocabulary_find(&coder->classes, value.text, value.length) < 0;
    return coder->kind == DTF_CODE_NUMBERS || source->missing || source->labels || value.length == 0;
}

// The first release hashed every text as it was spelt, and of other values only integers.
static dtf_status check_first_release(dtf_value value, const dtf_spelling *spelling) {
    if (value.kind == DTF_VALUE_INTEGER || value.kind == DTF_VALUE_UNSIGNED)
        return DTF_OK;
    if (!has_text(value))
        return dtf_invalid("found %s as a %s, but the model is from the first release of dtf, which hashed each cell "
                           "as its file spelt it; write the column as texts that are spelt as in training, and set "
                           "\"verbatim\" to true in data.train's source, or train anew",
                           dtf_quote_text(spelling->text, spelling->length).chars,
                           value.kind == DTF_VALUE_BOOL                                   ? "boolean"
                           : value.kind == DTF_VALUE_DATE || value.kind == DTF_VALUE_TIME ? "date or time"
                                                                                          : "real number");
    if (value.length == spelling->length && memcmp(value.text, spelling->text, value.length) == 0)
        return DTF_OK;
    return dtf_invalid(
        "found %s, which is now hashed as %s%s, but the model is from the first release of dtf, which "
        "hashed it as it is spelt; set \"verbatim\" to true in data.train's source to keep that, or train anew",
        dtf_quote_text(value.text, value.length).chars, dtf_quote_text(spelling->text, spelling->length).chars,
        spelling->owned ? " with its accents composed" : "");
}

dtf_status dtf_code_id(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out) {
    const dtf_source *source = &coder->column->source;
    bool real = value.kind == DTF_VALUE_FLOAT || value.kind == DTF_VALUE_DOUBLE;
    if (value.kind == DTF_VALUE_NULL || (real && isnan(value.real)))
        return dtf_code_missing(coder, value, out);
    if (source->classes)
        return add_listed(coder, value, out);
    value = trimmed(coder, value);
    if (dtf_coder_is_missing_cell(coder, value))
        return dtf_code_missing(coder, value, out);
    if (has_text(value))
        DTF_TRY(dtf_coder_check_single(coder, value));
    DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {0};
    DTF_TRY(spell(coder, value, &spelling));
    if (coder->kind == DTF_CODE_CLASSES)
        return add_fitted(coder, position, &spelling, out);
    if (source->first_release && coder->buckets)
        DTF_TRY(check_first_release(value, &spelling));
    char *place = dtf_coded_extend(out, coder->size);
    int64_t key;
    if (coder->buckets)
        dtf_coder_put_hash(coder, position, spelling.text, spelling.length, place);
    else if (dtf_spelt_integer(spelling.text, spelling.length, &key))
        dtf_coder_put(coder, key, place);
    else
        dtf_coder_put(coder, (int64_t)dtf_hash_bytes(spelling.text, spelling.length), place);
    return DTF_OK;
}
