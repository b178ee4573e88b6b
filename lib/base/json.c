#include "base/json.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/headroom.h"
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

static const char *syntax_hint(const char *text, size_t length, size_t end) {
    if (end == 0 || end > length)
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

// What jansson 2.14 takes from glibc's malloc on a 64-bit host, with the slack of tables that double.
enum {
    OBJECT_BYTES = 224,
    MEMBER_BYTES = 112,
    LIST_BYTES = 128,
    ITEM_BYTES = 24,
    STRING_BYTES = 80,
    NUMBER_BYTES = 32
};

// The length of the string or the bare word that starts the text.
static size_t token_length(const char *text, size_t length) {
    size_t at = 1;
    if (*text != '"') {
        while (at < length &&
               (isalnum((unsigned char)text[at]) || text[at] == '.' || text[at] == '-' || text[at] == '+'))
            at++;
        return at;
    }
    while (at < length && text[at] != '"')
        at += text[at] == '\\' ? 2 : 1;
    return DTF_MIN(at + 1, length);
}

static size_t parsed_size(const char *text, size_t length) {
    size_t bytes = 0, longest = 0;
    for (size_t at = 0, taken; at < length; at += taken) {
        char first = text[at];
        taken =
            first == '"' || first == '-' || isalnum((unsigned char)first) ? token_length(text + at, length - at) : 1;
        longest = DTF_MAX(longest, taken);
        if (first == '"')
            bytes += STRING_BYTES + taken;
        else if (first == ':') // the key was counted as a string, which it does not become
            bytes += MEMBER_BYTES - STRING_BYTES;
        else if (first == '{')
            bytes += OBJECT_BYTES;
        else if (first == '[')
            bytes += LIST_BYTES;
        else if (first == ',')
            bytes += ITEM_BYTES;
        else if (first == '-' || isdigit((unsigned char)first))
            bytes += NUMBER_BYTES;
    }
    return bytes + 2 * longest; // the parser's own copy of a token
}

dtf_status dtf_json_parse(const char *text, size_t length, int64_t max_memory, json_t **value) {
    *value = NULL;
    int64_t bytes = (int64_t)parsed_size(text, length);
    if (bytes > max_memory)
        return dtf_invalid("once parsed, this JSON would take %s of memory, over the limit of %s",
                           dtf_bytes_text(bytes).chars, dtf_bytes_text(max_memory).chars);
    DTF_TRY(
        dtf_check_headroom(2 * (double)bytes, "parsing and using %s of JSON", dtf_bytes_text((int64_t)length).chars));
    json_error_t error;
    *value = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (*value)
        return DTF_OK;
    bool stray = json_error_code(&error) == json_error_invalid_syntax;
    return dtf_invalid("line %d, column %d: %s%s", error.line, error.column, error.text,
                       stray ? syntax_hint(text, length, (size_t)error.position) : "");
}
