#include "data/meaning.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"
#include "data/spelling.h"

// A source that has one option of a group takes none of the others.
typedef enum { ALONE, CELLS, WINDOWS, CODES } option_group;

static const struct {
    const char *key;
    option_group group;
    bool is_coding;
} options[] = {
    {"columns", CELLS, false},     {"except", CELLS, false},      {"feature", CELLS, false},
    {"window", WINDOWS, false},    {"offset", WINDOWS, false},    {"stride", WINDOWS, false},
    {"classes", CODES, true},      {"hash_buckets", CODES, true}, {"keys", CODES, true},
    {"scale", CODES, true},        {"per_column", ALONE, true},   {"verbatim", ALONE, true},
    {"split", ALONE, true},        {"missing", ALONE, true},      {"pad", ALONE, true},
    {"min_count", ALONE, false},   {"decode_raw", ALONE, false},  {"round", ALONE, false},
    {"max_length", ALONE, false},  {"label", ALONE, false},       {"resize", ALONE, false},
    {"random_crop", ALONE, false}, {"background", ALONE, false},
};

static bool is_auto(const json_t *source) {
    return json_is_string(json_object_get(source, "classes"));
}

json_t *dtf_meaning_of(const json_t *source) {
    json_t *meaning = json_object();
    for (size_t i = 0; i < DTF_COUNT(options); i++) {
        json_t *value = json_object_get(source, options[i].key);
        if (value && !json_is_false(value))
            json_object_set(meaning, options[i].key, value);
    }
    if (json_object_get(meaning, "label") && !json_object_get(meaning, "classes"))
        json_object_set_new(meaning, "classes", json_string("auto"));
    return meaning;
}

unsigned dtf_meaning_formats(const json_t *source) {
    unsigned formats = ~0U;
    for (size_t i = 0; i < DTF_COUNT(options); i++)
        if (json_object_get(source, options[i].key))
            formats &= dtf_option_formats(options[i].key);
    return formats;
}

// The option of the group that the source has, or "".
static const char *chosen_of(const json_t *source, option_group group) {
    for (size_t i = 0; group != ALONE && i < DTF_COUNT(options); i++) {
        const json_t *value = json_object_get(source, options[i].key);
        if (options[i].group == group && value && !json_is_false(value))
            return options[i].key;
    }
    return "";
}

static bool has_no_use_for(const json_t *own, const char *key, const json_t *value) {
    if (strcmp(key, "min_count") == 0 || strcmp(key, "per_column") == 0)
        return !is_auto(own);
    if (strcmp(key, "missing") == 0)
        return json_is_string(value) && !json_object_get(own, "scale");
    if (strcmp(key, "decode_raw") == 0)
        return json_object_get(own, "split") || (*chosen_of(own, CODES) && !json_object_get(own, "scale"));
    return json_object_get(own, "decode_raw") && strcmp(key, "scale") != 0 &&
           (strcmp(key, "split") == 0 || strcmp(key, "classes") == 0 || strcmp(key, "hash_buckets") == 0 ||
            strcmp(key, "keys") == 0);
}

void dtf_inherit_meaning(json_t *own, const json_t *trained, unsigned formats, dtf_inheritance inheritance) {
    const bool has_group[] = {false, *chosen_of(own, CELLS), *chosen_of(own, WINDOWS), *chosen_of(own, CODES)};
    if (is_auto(own) && json_is_array(json_object_get(trained, "classes"))) {
        json_object_set(own, "classes", json_object_get(trained, "classes"));
        json_object_del(own, "min_count");
    }
    for (size_t i = 0; i < DTF_COUNT(options); i++) {
        const char *key = options[i].key;
        json_t *value = json_object_get(trained, key);
        if (value && !json_object_get(own, key) && !has_group[options[i].group] && dtf_option_formats(key) & formats &&
            (options[i].is_coding || inheritance == DTF_INHERIT_ALL) && !has_no_use_for(own, key, value))
            json_object_set(own, key, value);
    }
}

// --- Contradictions

// As it is spelt in any file; or, more loosely, without its letter case and the punctuation at its end.
static char *class_key(const json_t *item, bool loosely) {
    dtf_value value = {.kind = DTF_VALUE_INTEGER, .integer = json_integer_value(item)};
    if (json_is_string(item))
        value =
            (dtf_value){.kind = DTF_VALUE_TEXT, .text = json_string_value(item), .length = json_string_length(item)};
    DTF_CLEANUP(dtf_spelling_free) dtf_spelling spelling = {0};
    dtf_status_free(dtf_spell(value, (dtf_number_style){0}, &spelling));
    char *key = dtf_format("%.*s", (int)spelling.length, spelling.text);
    for (size_t end = strlen(key); loosely && end > 1 && strchr(".,;:! ", key[end - 1]);)
        key[--end] = '\0';
    for (char *c = key; loosely && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return key;
}

static bool is_same_class(const json_t *a, const json_t *b, bool loosely) {
    if (!a || !b || json_equal(a, b))
        return a && b;
    DTF_AUTO_FREE char *first = class_key(a, loosely), *second = class_key(b, loosely);
    return strcmp(first, second) == 0;
}

static dtf_status check_class_places(const json_t *own, const json_t *trained, bool loosely, dtf_comparison how) {
    json_auto_t *places = json_object();
    size_t i;
    const json_t *item;
    json_array_foreach (trained, i, item) {
        DTF_AUTO_FREE char *key = class_key(item, loosely);
        json_object_set_new_nocheck(places, key, json_integer((json_int_t)i));
    }
    json_array_foreach (own, i, item) {
        DTF_AUTO_FREE char *key = class_key(item, loosely);
        const json_t *place = json_object_get(places, key);
        if (place && !is_same_class(item, json_array_get(trained, i), loosely))
            return dtf_invalid("\"classes\": %s is class %zu in %s, but class %" PRId64 " in %s; list them in the same "
                               "order, or leave them out",
                               dtf_json_describe(item).chars, i, how.own, (int64_t)json_integer_value(place),
                               how.trained);
    }
    return DTF_OK;
}

// Either list may go on after the other.
static dtf_status check_classes(const json_t *own, const json_t *trained, dtf_comparison how) {
    size_t shared = DTF_MIN(json_array_size(own), json_array_size(trained)), same = 0;
    while (same < shared && is_same_class(json_array_get(own, same), json_array_get(trained, same), false))
        same++;
    if (same == shared)
        return DTF_OK;
    DTF_TRY(check_class_places(own, trained, false, how));
    DTF_TRY(check_class_places(own, trained, true, how));
    if (how.by_place && json_array_size(own) == json_array_size(trained))
        return DTF_OK;
    if (how.by_place)
        return dtf_invalid("\"classes\": %s lists %zu and %s has %zu, so those that are spelt otherwise cannot be "
                           "matched by place",
                           how.own, json_array_size(own), how.trained, json_array_size(trained));
    return dtf_invalid("\"classes\": class %zu is %s in %s, but %s in %s; new classes go after the others", same,
                       dtf_json_describe(json_array_get(own, same)).chars, how.own,
                       dtf_json_describe(json_array_get(trained, same)).chars, how.trained);
}

// Training read the numbers themselves. A list with others too, such as 1, 2, 3 for 0, 1, 2, spells them otherwise.
static dtf_status check_numbers_stay(const json_t *classes, dtf_comparison how) {
    size_t i;
    const json_t *item;
    int64_t moved = -1, moved_number = 0;
    json_array_foreach (classes, i, item) {
        DTF_AUTO_FREE char *key = class_key(item, true);
        int64_t number = strcmp(key, "true") == 0;
        if (!number && strcmp(key, "false") != 0 && !dtf_spelt_integer(key, strlen(key), &number))
            return DTF_OK;
        if ((uint64_t)number >= json_array_size(classes))
            return DTF_OK;
        if (moved < 0 && number != (int64_t)i)
            moved = (int64_t)i, moved_number = number;
    }
    if (moved < 0)
        return DTF_OK;
    return dtf_invalid("\"classes\": %s is class %" PRId64 " in %s, but %s reads it as the number %" PRId64
                       "; list them in ascending order, or leave them out",
                       dtf_json_describe(json_array_get(classes, (size_t)moved)).chars, moved, how.own, how.trained,
                       moved_number);
}

// Each column's place, by its name in lower case or by its number. False if some are numbers.
static bool place_columns(json_t *items, json_t *places) {
    bool named = true;
    json_int_t place = 0;
    for (size_t i = 0; i < dtf_item_count(items) && place <= DTF_MAX_TABLE_COLUMNS; i++) {
        int64_t first = 0, last = 0;
        bool numbered = dtf_column_span(dtf_item_at(items, i), &first, &last);
        named &= !numbered;
        for (; first <= last; first++, place++) {
            const char *name = json_string_value(dtf_item_at(items, i));
            DTF_AUTO_FREE char *key = numbered ? dtf_format("%" PRId64, first) : dtf_format("\"%s\"", name ? name : "");
            for (char *c = key; *c; c++)
                *c = (char)tolower((unsigned char)*c);
            if (!json_object_get(places, key) && strcmp(key, "\"\"") != 0)
                json_object_set_new_nocheck(places, key, json_integer(place));
        }
    }
    return named;
}

// Another table may well have its columns further along, so numbers contradict only if they are the same ones.
dtf_status dtf_check_same_order(json_t *own, json_t *trained, dtf_comparison how) {
    if (!own || !trained || json_equal(own, trained))
        return DTF_OK;
    json_auto_t *own_places = json_object(), *trained_places = json_object();
    bool named = place_columns(own, own_places);
    named &= place_columns(trained, trained_places);
    bool all_shared = json_object_size(own_places) == json_object_size(trained_places);
    const char *key, *previous = NULL, *early = NULL, *late = NULL;
    const json_t *place;
    json_object_foreach (own_places, key, place) {
        const json_t *other = json_object_get(trained_places, key);
        all_shared &= other != NULL;
        if (other && previous && !early && json_integer_value(other) < dtf_json_int_at(trained_places, previous))
            early = previous, late = key;
        previous = other ? key : previous;
    }
    if (!early || !(named || all_shared))
        return DTF_OK;
    return dtf_invalid("the columns are in another order: %s comes before %s in %s, but after it in %s; list them by "
                       "name in the same order",
                       early, late, how.own, how.trained);
}

static dtf_status differs(const char *key, const json_t *own, const json_t *trained, dtf_comparison how) {
    return dtf_invalid("\"%s\" is %s in %s, but %s in %s, and a model must be fed the coding that it learnt", key,
                       dtf_json_describe(json_object_get(own, key)).chars, how.own,
                       json_object_get(trained, key) ? dtf_json_describe(json_object_get(trained, key)).chars
                                                     : "not set",
                       how.trained);
}

static bool is_same_value(const json_t *a, const json_t *b) {
    return json_equal(a, b) || (json_is_real(a) != json_is_real(b) && json_is_number(a) && json_is_number(b) &&
                                json_number_value(a) == json_number_value(b));
}

// Where training read numbers as they are, a list of classes, keys, and folders' names may stand for those numbers.
// So may hashes, if it read arrays.
static bool may_add(const char *key, const json_t *own, const json_t *trained, dtf_comparison how) {
    if (strcmp(key, "classes") == 0)
        return !is_auto(own) || json_object_get(own, "label");
    if (strcmp(key, "hash_buckets") == 0)
        return !*chosen_of(trained, CELLS) && !json_object_get(trained, DTF_ENTRY_NAMES);
    if (strcmp(key, "verbatim") == 0)
        return how.first_release || !*chosen_of(trained, CODES) || json_is_array(json_object_get(trained, "classes"));
    return strcmp(key, "scale") != 0 && strcmp(key, "per_column") != 0;
}

dtf_status dtf_check_same_meaning(const json_t *own, const json_t *trained, dtf_comparison how) {
    const char *own_codes = chosen_of(own, CODES), *trained_codes = chosen_of(trained, CODES);
    if (*own_codes && *trained_codes && strcmp(own_codes, trained_codes) != 0)
        return dtf_invalid("%s has \"%s\" where %s has \"%s\", and a model must be fed the coding that it learnt",
                           how.own, own_codes, how.trained, trained_codes);
    for (size_t i = 0; i < DTF_COUNT(options); i++) {
        const char *key = options[i].key;
        const json_t *value = json_object_get(own, key), *learnt = json_object_get(trained, key);
        if (!options[i].is_coding || !value || (learnt && strcmp(key, "classes") == 0))
            continue;
        if (learnt ? !is_same_value(value, learnt) : !json_is_false(value) && !may_add(key, own, trained, how))
            return differs(key, own, trained, how);
    }
    const json_t *classes = json_object_get(own, "classes");
    if (json_is_array(classes) && json_object_get(trained, "per_column"))
        return dtf_invalid("%s lists \"classes\", but %s has fitted them \"per_column\"", how.own, how.trained);
    if (!*trained_codes)
        DTF_TRY(check_numbers_stay(classes, how));
    DTF_TRY(check_classes(
        classes, json_object_get(is_auto(trained) ? json_object_get(trained, DTF_ENTRY_FIT) : trained, "classes"),
        how));
    json_t *features = json_object_get(own, "feature"), *trained_features = json_object_get(trained, "feature");
    return dtf_check_same_order(features ? features : json_object_get(own, "columns"),
                                trained_features ? trained_features : json_object_get(trained, "columns"), how);
}
