#include "data/coding.h"

#include "base/json.h"
#include "data/inherit.h"
#include "data/meaning.h"

#define PLACEHOLDERS "placeholders"
#define FIRST_RELEASE "first_release"

dtf_status dtf_coding_check(json_t *coding) {
    typedef struct {
        json_t *placeholders;
        bool first_release;
    } coding_fields;
    static const dtf_field fields[] = {
        {DTF_FIELD(coding_fields, placeholders, JSON), .required = true},
        {DTF_FIELD(coding_fields, first_release, BOOL)},
        {0},
    };
    coding_fields read;
    DTF_TRY(dtf_fields_parse(fields, coding, &read));
    if (!json_is_object(read.placeholders))
        return dtf_invalid("expected an object of \"placeholders\", found %s",
                           dtf_json_describe(read.placeholders).chars);
    const char *name;
    json_t *entry;
    json_object_foreach (read.placeholders, name, entry)
        DTF_TRY_IN(dtf_check_coding_entry(entry), "\"%s\"", name);
    return DTF_OK;
}

json_t *dtf_coding_or_first_release(json_t *stored) {
    return stored ? json_incref(stored) : json_pack("{s:{}, s:b}", PLACEHOLDERS, FIRST_RELEASE, true);
}

bool dtf_coding_has_entries(const json_t *coding) {
    return json_object_size(json_object_get(coding, PLACEHOLDERS)) > 0;
}

static json_t *entry_of(const dtf_column *column) {
    json_t *entry = dtf_meaning_of(column->options), *names = dtf_column_names(column);
    if (names || column->source.learnt_names)
        json_object_set(entry, DTF_ENTRY_NAMES, names ? names : column->source.learnt_names);
    if (column->source.fit)
        json_object_set(entry, DTF_ENTRY_FIT, column->source.fit);
    if (column->source.labels)
        json_object_set_new(entry, DTF_ENTRY_LABELS, json_true());
    return entry;
}

json_t *dtf_dataset_coding_entries(const dtf_dataset *dataset) {
    json_t *entries = json_object();
    for (const dtf_column *column = dataset->columns; column < dataset->columns + dataset->count; column++)
        if (!column->source.carried)
            json_object_set_new(entries, column->placeholder, entry_of(column));
    return entries;
}

static json_t *copy_of(const json_t *coding) {
    json_t *copy = coding ? json_copy((json_t *)coding) : json_object();
    json_t *entries = json_object_get(coding, PLACEHOLDERS);
    json_object_set_new(copy, PLACEHOLDERS, entries ? json_copy(entries) : json_object());
    return copy;
}

json_t *dtf_coding_with_entries(const json_t *coding, json_t *entries) {
    json_t *changed = copy_of(coding), *all = json_object_get(changed, PLACEHOLDERS), *entry;
    json_object_update(all, entries);
    bool hashes = false;
    const char *name;
    json_object_foreach (all, name, entry)
        hashes |= json_object_get(entry, "hash_buckets") != NULL;
    if (!hashes && json_object_size(all))
        json_object_del(changed, FIRST_RELEASE);
    return changed;
}

json_t *dtf_coding_without_labels(const json_t *coding) {
    json_t *changed = copy_of(coding), *entry;
    const char *name;
    json_object_foreach (json_object_get(coding, PLACEHOLDERS), name, entry)
        if (dtf_json_bool_at(entry, DTF_ENTRY_LABELS))
            json_object_del(json_object_get(changed, PLACEHOLDERS), name);
    return changed;
}

json_t *dtf_source_with_coding(json_t *source, const char *placeholder, const json_t *coding) {
    json_t *changed = dtf_source_copy(source),
           *entry = json_object_get(json_object_get(coding, PLACEHOLDERS), placeholder);
    if (entry)
        json_object_set(changed, DTF_MODEL_KEY, entry);
    if (dtf_json_bool_at(coding, FIRST_RELEASE))
        json_object_set_new(changed, DTF_FIRST_RELEASE_KEY, json_true());
    return changed;
}

json_t *dtf_coding_classes(const json_t *coding, const char *placeholder) {
    json_t *entry = json_object_get(json_object_get(coding, PLACEHOLDERS), placeholder);
    json_t *listed = json_object_get(entry, "classes");
    return json_is_array(listed) ? listed : json_object_get(json_object_get(entry, DTF_ENTRY_FIT), "classes");
}
