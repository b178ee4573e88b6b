#include "base/fields.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "base/memory.h"

static dtf_status mismatch(const char *expected, const json_t *found) {
    return dtf_invalid("expected %s, found %s", expected, dtf_json_describe(found).chars);
}

bool dtf_json_to_int(const json_t *value, int64_t *out) {
    if (json_is_integer(value)) {
        *out = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (!json_is_real(value) || real != floor(real) || fabs(real) >= 0x1p63)
        return false;
    *out = (int64_t)real;
    return true;
}

static dtf_status check_range(const dtf_field *field, const json_t *value) {
    double number = json_number_value(value);
    if ((field->min == 0 && field->max == 0) || (number >= field->min && number <= field->max))
        return DTF_OK;
    if (isinf(field->max))
        return dtf_invalid("expected %.15g or more, found %.15g", field->min, number);
    return dtf_invalid("expected a value from %.15g to %.15g, found %.15g", field->min, field->max, number);
}

static dtf_status parse_int(const dtf_field *field, const json_t *value, int64_t *out) {
    return dtf_json_to_int(value, out) ? check_range(field, value) : mismatch("an integer", value);
}

static dtf_status parse_ints(const dtf_field *field, const json_t *value, dtf_ints *out) {
    out->given = true;
    if (json_is_number(value)) {
        out->count = 1;
        return parse_int(field, value, out->values);
    }
    if (!json_is_array(value))
        return mismatch("a list of integers", value);
    if (json_array_size(value) > DTF_INTS_MAX)
        return dtf_invalid("expected at most %d integers, found %zu", DTF_INTS_MAX, json_array_size(value));
    out->count = (int)json_array_size(value);
    for (int i = 0; i < out->count; i++)
        DTF_TRY(parse_int(field, json_array_get(value, (size_t)i), &out->values[i]));
    return DTF_OK;
}

dtf_status dtf_parse_choice(const json_t *value, const char *const *choices, int *index) {
    dtf_speller speller = {.wrong = json_is_string(value) ? json_string_value(value) : ""};
    DTF_AUTO_FREE dtf_text all = {0};
    for (int i = 0; choices[i]; i++) {
        if (json_is_string(value) && strcmp(choices[i], speller.wrong) == 0) {
            *index = i;
            return DTF_OK;
        }
        dtf_speller_offer(&speller, choices[i]);
        dtf_text_printf(&all, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return dtf_invalid("expected %s, found %s%s", dtf_text_get(&all), dtf_json_describe(value).chars,
                       dtf_speller_hint(&speller).chars);
}

static dtf_status parse_value(const dtf_field *field, json_t *value, void *out) {
    switch (field->kind) {
    case DTF_FIELD_BOOL:
        *(bool *)out = json_is_true(value);
        return json_is_boolean(value) ? DTF_OK : mismatch("true or false", value);
    case DTF_FIELD_INT:
        return parse_int(field, value, out);
    case DTF_FIELD_REAL:
        *(double *)out = json_number_value(value);
        return json_is_number(value) ? check_range(field, value) : mismatch("a number", value);
    case DTF_FIELD_STRING:
        *(const char **)out = json_string_value(value);
        return json_is_string(value) ? DTF_OK : mismatch("a string", value);
    case DTF_FIELD_CHOICE:
        return dtf_parse_choice(value, field->choices, out);
    case DTF_FIELD_INTS:
        return parse_ints(field, value, out);
    case DTF_FIELD_JSON:
        *(json_t **)out = value;
        break;
    }
    return DTF_OK;
}

static void set_default(const dtf_field *field, void *out) {
    switch (field->kind) {
    case DTF_FIELD_BOOL:
        *(bool *)out = field->fallback != 0;
        break;
    case DTF_FIELD_INT:
        *(int64_t *)out = (int64_t)field->fallback;
        break;
    case DTF_FIELD_REAL:
        *(double *)out = field->fallback;
        break;
    case DTF_FIELD_CHOICE:
        *(int *)out = (int)field->fallback;
        break;
    case DTF_FIELD_INTS:
        *(dtf_ints *)out = (dtf_ints){0};
        break;
    case DTF_FIELD_STRING:
        *(const char **)out = NULL;
        break;
    case DTF_FIELD_JSON:
        *(json_t **)out = NULL;
        break;
    }
}

static dtf_status check_key(const dtf_field *fields, const char *key) {
    for (const dtf_field *field = fields; field && field->name; field++)
        if (strcmp(field->name, key) == 0)
            return DTF_OK;
    dtf_speller speller = {.wrong = key};
    DTF_AUTO_FREE dtf_text known = {0};
    for (const dtf_field *field = fields; field && field->name; field++) {
        if (field->name[0] == '_')
            continue;
        dtf_speller_offer(&speller, field->name);
        dtf_text_printf(&known, "%s%s", known.length ? ", " : "; the keys here are ", field->name);
    }
    return dtf_invalid("unknown key \"%s\"%s", key,
                       speller.best ? dtf_speller_hint(&speller).chars : dtf_text_get(&known));
}

dtf_status dtf_fields_parse(const dtf_field *fields, json_t *object, void *out) {
    if (object && !json_is_object(object))
        return mismatch("an object", object);
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        DTF_TRY(check_key(fields, key));
    for (const dtf_field *field = fields; field && field->name; field++) {
        void *member = (char *)out + field->offset;
        value = json_object_get(object, field->name);
        if (value)
            DTF_TRY_IN(parse_value(field, value, member), "\"%s\"", field->name);
        else if (field->required)
            return dtf_invalid("\"%s\" is missing", field->name);
        else
            set_default(field, member);
    }
    return DTF_OK;
}
