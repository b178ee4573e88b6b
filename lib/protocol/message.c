#include "protocol/message.h"

#include <math.h>
#include <string.h>

#include "base/fields.h"
#include "base/json.h"

// Every DTF_VEC has this layout.
typedef DTF_VEC(char) any_list;

// What comes before a message that was read.
typedef struct {
    json_t *json;
    DTF_VEC(void *) blocks;
    max_align_t message[];
} envelope;

const dtf_message_type dtf_empty_message_type = {"dtf_empty_message", 0, (const dtf_key[]){{0}}, NULL};

static any_list list_at(const void *member) {
    any_list list;
    memcpy(&list, member, sizeof list);
    return list;
}

static const void *pointer_at(const void *member) {
    const void *pointer;
    memcpy(&pointer, member, sizeof pointer);
    return pointer;
}

// --- Writing

static bool is_left_out(const dtf_key *key, const void *member) {
    switch (key->kind) {
    case DTF_KEY_BOOL:
        return *(const bool *)member == (key->fallback != 0);
    case DTF_KEY_INT:
        return *(const int64_t *)member == (int64_t)key->fallback;
    case DTF_KEY_REAL:
    case DTF_KEY_MEASURE:
        return isnan(key->fallback) ? isnan(*(const double *)member) : *(const double *)member == key->fallback;
    case DTF_KEY_CHOICE:
        return *(const unsigned *)member == (unsigned)key->fallback;
    case DTF_KEY_TEXTS:
    case DTF_KEY_LIST:
    case DTF_KEY_MAP:
        return list_at(member).count == 0;
    default:
        return !pointer_at(member);
    }
}

static json_t *write_many(const dtf_key *key, const void *member) {
    any_list list = list_at(member);
    json_t *json = key->kind == DTF_KEY_MAP ? json_object() : json_array();
    for (size_t i = 0; i < list.count; i++) {
        const char *item = list.items + i * (key->of ? key->of->size : sizeof(const char *));
        json_t *value = key->of ? dtf_message_write(key->of, item) : dtf_json_text(pointer_at(item));
        if (key->kind == DTF_KEY_MAP)
            json_object_set_new(json, pointer_at(item), value);
        else
            json_array_append_new(json, value);
    }
    return json;
}

// NULL for a pointer that is, so that the reader finds the key missing.
static json_t *write_value(const dtf_key *key, const void *member) {
    switch (key->kind) {
    case DTF_KEY_BOOL:
        return json_boolean(*(const bool *)member);
    case DTF_KEY_INT:
        return json_integer(*(const int64_t *)member);
    case DTF_KEY_REAL:
    case DTF_KEY_MEASURE:
        return dtf_json_real(*(const double *)member);
    case DTF_KEY_CHOICE:
        return json_string(key->choices[*(const unsigned *)member]);
    case DTF_KEY_TEXT:
        return pointer_at(member) ? dtf_json_text(pointer_at(member)) : NULL;
    case DTF_KEY_ERROR:
        return pointer_at(member) ? dtf_status_to_json(*(const dtf_status *)member) : NULL;
    case DTF_KEY_JSON:
        return json_incref(*(json_t *const *)member);
    case DTF_KEY_NESTED:
        return pointer_at(member) ? dtf_message_write(key->of, pointer_at(member)) : NULL;
    default:
        return write_many(key, member);
    }
}

json_t *dtf_message_write(const dtf_message_type *type, const void *message) {
    json_t *json = json_object();
    if (type->event)
        json_object_set_new_nocheck(json, "event", json_string_nocheck(type->event));
    for (const dtf_key *key = type->keys; key->name; key++) {
        const void *member = (const char *)message + key->offset;
        if (!key->optional || !is_left_out(key, member))
            json_object_set_new_nocheck(json, key->name, write_value(key, member));
    }
    return json;
}

// --- Reading

static dtf_status read_object(const dtf_message_type *type, json_t *json, envelope *owner, void *message);

static void *allocate(envelope *owner, size_t count, size_t size) {
    void *block = dtf_calloc(count, size);
    DTF_PUSH(&owner->blocks, block);
    return block;
}

static dtf_status mismatch(const char *expected, const json_t *found) {
    return dtf_invalid("expected %s, found %s", expected, dtf_json_describe(found).chars);
}

static dtf_status check_range(const dtf_key *key, const json_t *value) {
    double number = json_number_value(value), max = key->max != 0 ? key->max : DTF_MAX_COUNT;
    if (number >= key->min && number <= max)
        return DTF_OK;
    return dtf_invalid("expected a value from %.15g to %.15g, found %.15g", key->min, max, number);
}

static dtf_status read_text(const json_t *value, const char **text) {
    *text = json_string_value(value);
    return *text ? DTF_OK : mismatch("a string", value);
}

static dtf_status read_measure(const json_t *value, double *number) {
    *number = dtf_json_real_value(value);
    bool is_nan = json_is_string(value) && strcmp(json_string_value(value), "nan") == 0;
    return isnan(*number) && !is_nan ? mismatch("a number", value) : DTF_OK;
}

static dtf_status read_error(const json_t *value, envelope *owner, dtf_status *error) {
    const char *code = json_string_value(json_object_get(value, "code"));
    const char *message = json_string_value(json_object_get(value, "message"));
    if (!code || !message || strcmp(dtf_code_name(dtf_code_from_name(code)), code) != 0)
        return mismatch("an error with a \"code\" and a \"message\"", value);
    *error = allocate(owner, 1, sizeof **error);
    **error = (dtf_error){dtf_code_from_name(code), (char *)message};
    return DTF_OK;
}

// Items are read into room that grows with them, so that a long list of nonsense takes none.
static dtf_status read_items(const dtf_key *key, json_t *value, envelope *owner, any_list *list) {
    size_t size = key->of ? key->of->size : sizeof(const char *);
    size_t count = key->kind == DTF_KEY_MAP ? json_object_size(value) : json_array_size(value);
    for (void *entry = json_object_iter(value); list->count < count; entry = json_object_iter_next(value, entry)) {
        json_t *json = entry ? json_object_iter_value(entry) : json_array_get(value, list->count);
        list->items = dtf_vec_make_room(list->items, list->count, &list->capacity, size);
        void *item = memset(list->items + list->count++ * size, 0, size);
        DTF_TRY_IN(key->of ? read_object(key->of, json, owner, item) : read_text(json, item), "item %zu", list->count);
        if (entry)
            *(const char **)item = json_object_iter_key(entry);
    }
    return DTF_OK;
}

static dtf_status read_many(const dtf_key *key, json_t *value, envelope *owner, void *member) {
    if (key->kind == DTF_KEY_MAP ? !json_is_object(value) : !json_is_array(value))
        return mismatch(key->kind == DTF_KEY_MAP ? "an object" : "a list", value);
    any_list list = {0};
    dtf_status status = read_items(key, value, owner, &list);
    DTF_PUSH(&owner->blocks, list.items);
    memcpy(member, &list, sizeof list);
    return status;
}

static dtf_status read_nested(const dtf_key *key, json_t *value, envelope *owner, void *member) {
    void *inner = allocate(owner, 1, key->of->size);
    memcpy(member, &inner, sizeof inner);
    return read_object(key->of, value, owner, inner);
}

static dtf_status read_value(const dtf_key *key, json_t *value, envelope *owner, void *member) {
    switch (key->kind) {
    case DTF_KEY_BOOL:
        *(bool *)member = json_is_true(value);
        return json_is_boolean(value) ? DTF_OK : mismatch("true or false", value);
    case DTF_KEY_INT:
        *(int64_t *)member = json_integer_value(value);
        return json_is_integer(value) ? check_range(key, value) : mismatch("an integer", value);
    case DTF_KEY_REAL:
        *(double *)member = json_number_value(value);
        return json_is_number(value) ? check_range(key, value) : mismatch("a number", value);
    case DTF_KEY_MEASURE:
        return read_measure(value, member);
    case DTF_KEY_TEXT:
        return read_text(value, member);
    case DTF_KEY_CHOICE:
        return dtf_parse_choice(value, key->choices, member);
    case DTF_KEY_ERROR:
        return read_error(value, owner, member);
    case DTF_KEY_JSON:
        *(json_t **)member = value;
        if ((key->json_types ? key->json_types : DTF_JSON(OBJECT)) & 1U << json_typeof(value))
            return DTF_OK;
        return mismatch(key->json_types ? "a list" : "an object", value);
    case DTF_KEY_NESTED:
        return read_nested(key, value, owner, member);
    default:
        return read_many(key, value, owner, member);
    }
}

static void fall_back(const dtf_key *key, void *member) {
    if (key->kind == DTF_KEY_BOOL)
        *(bool *)member = key->fallback != 0;
    else if (key->kind == DTF_KEY_INT)
        *(int64_t *)member = (int64_t)key->fallback;
    else if (key->kind == DTF_KEY_REAL || key->kind == DTF_KEY_MEASURE)
        *(double *)member = key->fallback;
    else if (key->kind == DTF_KEY_CHOICE)
        *(unsigned *)member = (unsigned)key->fallback;
}

static bool knows_key(const dtf_message_type *type, const char *name) {
    for (const dtf_key *key = type->keys; key->name; key++)
        if (strcmp(key->name, name) == 0)
            return true;
    return type->event && (strcmp(name, "event") == 0 || strcmp(name, DTF_EVENT_TIME) == 0);
}

static dtf_status check_keys(const dtf_message_type *type, json_t *json) {
    const char *name;
    json_t *value;
    json_object_foreach (json, name, value)
        if (!knows_key(type, name))
            return dtf_invalid("unknown key \"%.80s\"", name);
    return DTF_OK;
}

// `message` is zeroed.
static dtf_status read_object(const dtf_message_type *type, json_t *json, envelope *owner, void *message) {
    if (!json_is_object(json))
        return mismatch("an object", json);
    if (type->event && strcmp(dtf_json_string_at(json, "event"), type->event) != 0)
        return dtf_invalid("expected the event \"%s\"", type->event);
    size_t found = 0;
    for (const dtf_key *key = type->keys; key->name; key++) {
        void *member = (char *)message + key->offset;
        json_t *value = json_object_get(json, key->name);
        if (!value && !key->optional)
            return dtf_invalid("\"%s\" is missing", key->name);
        if (value)
            DTF_TRY_IN(read_value(key, value, owner, member), "\"%s\"", key->name);
        else
            fall_back(key, member);
        found += value != NULL;
    }
    return found == json_object_size(json) ? DTF_OK : check_keys(type, json);
}

dtf_status dtf_message_read(const dtf_message_type *type, json_t *json, void **message) {
    envelope *owner = dtf_calloc(1, sizeof *owner + type->size);
    owner->json = json_incref(json);
    dtf_status status = read_object(type, json, owner, owner->message);
    if (status)
        dtf_message_free(owner->message);
    void *read = status ? NULL : owner->message;
    memcpy(message, &read, sizeof read);
    return status;
}

void *dtf_message_copy(const dtf_message_type *type, const void *message) {
    json_auto_t *shared = message ? dtf_message_write(type, message) : NULL;
    json_auto_t *json = json_deep_copy(shared);
    void *copy = NULL;
    if (json)
        dtf_status_free(dtf_message_read(type, json, &copy));
    return copy;
}

json_t *dtf_message_json(const void *message) {
    return DTF_OWNER(message, envelope, message)->json;
}

void dtf_message_free(const void *message) {
    if (!message)
        return;
    envelope *owner = DTF_OWNER(message, envelope, message);
    DTF_EACH (block, &owner->blocks)
        free(*block);
    free(owner->blocks.items);
    json_decref(owner->json);
    free(owner);
}

bool dtf_texts_have(const dtf_texts *texts, const char *text) {
    DTF_EACH (each, texts)
        if (strcmp(*each, text) == 0)
            return true;
    return false;
}
