#include "base/json.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

json_t *dtf_json_real(double value) {
    if (isfinite(value))
        return json_real(value);
    return json_string(isnan(value) ? "nan" : value > 0 ? "inf" : "-inf");
}

double dtf_json_real_value(const json_t *value) {
    if (json_is_number(value))
        return json_number_value(value);
    const char *text = json_string_value(value);
    if (text && strcmp(text, "inf") == 0)
        return INFINITY;
    return text && strcmp(text, "-inf") == 0 ? -INFINITY : NAN;
}

json_t *dtf_json_text(const char *text) {
    json_t *string = json_string(text);
    if (string)
        return string;
    DTF_AUTO_FREE char *ascii = dtf_strdup(text);
    for (char *c = ascii; *c; c++)
        if ((unsigned char)*c > 0x7f)
            *c = '?';
    return json_string(ascii);
}

dtf_phrase dtf_json_describe(const json_t *value) {
    dtf_phrase phrase = {"nothing"};
    if (json_is_array(value)) {
        (void)snprintf(phrase.chars, sizeof phrase.chars, "a list of %zu", json_array_size(value));
    } else if (json_is_object(value)) {
        (void)snprintf(phrase.chars, sizeof phrase.chars, "an object");
    } else if (value) {
        DTF_AUTO_FREE char *text = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
        (void)snprintf(phrase.chars, sizeof phrase.chars, "%.80s", text ? text : "?");
    }
    return phrase;
}

const char *dtf_json_string_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t dtf_json_int_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool dtf_json_bool_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

json_t *dtf_status_to_json(dtf_status status) {
    return json_pack("{s:s, s:o}", "code", dtf_code_name(status->code), "message", dtf_json_text(status->message));
}

dtf_status dtf_status_from_json(const json_t *error) {
    return dtf_fail(dtf_code_from_name(dtf_json_string_at(error, "code")), "%s", dtf_json_string_at(error, "message"));
}

static const char *syntax_hint(const char *text, size_t end) {
    if (end == 0 || end > strlen(text))
        return "";
    size_t at = end - 1;
    if (text[at] == '/' || text[at] == '#')
        return "; JSON has no comments";
    if (text[at] == '\'')
        return "; JSON's texts are in double quotes";
    if (text[at] != '}' && text[at] != ']')
        return "";
    while (at > 0 && strchr(" \t\r\n", text[at - 1]))
        at--;
    return at > 0 && text[at - 1] == ',' ? "; JSON allows no comma after the last item" : "";
}

dtf_status dtf_json_syntax_error(const char *text, const json_error_t *error) {
    bool stray = json_error_code(error) == json_error_invalid_syntax;
    return dtf_invalid("line %d, column %d: %s%s", error->line, error->column, error->text,
                       stray ? syntax_hint(text, (size_t)error->position) : "");
}
