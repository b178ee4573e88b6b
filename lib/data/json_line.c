#include "data/json_line.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"

// A number that jansson would refuse reaches it as a text, in an object that has just this key.
#define NUMBER_KEY "$dtf_number"

#define ONE_A_LINE \
    "JSON Lines has one object on each line, as `jq -c` or pandas' to_json(orient=\"records\", lines=True) write"

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r';
}

static bool is_word(const char *token, size_t length, const char *word) {
    return length == strlen(word) && memcmp(token, word, length) == 0;
}

static size_t count_digits(const char *text, const char *end) {
    size_t count = 0;
    while (text + count < end && isdigit((unsigned char)text[count]))
        count++;
    return count;
}

static bool is_beyond_jansson(const char *token, const char *end) {
    enum { SAFE_DIGITS = 18 };
    token += *token == '-';
    size_t length = (size_t)(end - token);
    if (length > SAFE_DIGITS && *token != '0' && count_digits(token, end) == length)
        return true;
    return is_word(token, length, "NaN") || is_word(token, length, "Infinity") || is_word(token, length, "1e999");
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '-' || c == '+' || c == '.';
}

static const char *token_end(const char *at, const char *end) {
    if (*at == '"') {
        for (at++; at < end && *at != '"'; at++)
            at += *at == '\\' && at + 1 < end;
        return at + (at < end);
    }
    if (!is_in_word(*at))
        return at + 1;
    while (at < end && is_in_word(*at))
        at++;
    return at;
}

static dtf_status wrap_numbers(const char *at, const char *end, dtf_text *out) {
    const char *copied = at;
    int64_t values = 0;
    for (const char *next; at < end; at = next) {
        next = token_end(at, end);
        if ((*at == ',' || *at == '[' || *at == '{') && ++values > DTF_MOST_JSON_LINE_VALUES)
            return dtf_invalid("found more than the limit of %d values", DTF_MOST_JSON_LINE_VALUES);
        if (!is_in_word(*at) || !is_beyond_jansson(at, next))
            continue;
        dtf_text_append(out, copied, (size_t)(at - copied));
        dtf_text_printf(out, "{\"" NUMBER_KEY "\":\"%.*s\"}", (int)(next - at), at);
        copied = next;
    }
    dtf_text_append(out, copied, (size_t)(end - copied));
    return DTF_OK;
}

dtf_status dtf_json_line_parse(const char *line, size_t length, dtf_text *scratch, json_t **record) {
    const char *end = line + length;
    *record = NULL;
    if (length >= 3 && memcmp(line, "\xef\xbb\xbf", 3) == 0) // where files were joined
        line += 3;
    while (line < end && is_blank(*line))
        line++;
    if (line == end)
        return DTF_OK;
    if (*line != '{')
        return dtf_invalid("found %s; " ONE_A_LINE, *line == '[' ? "a JSON array" : "no JSON object");
    scratch->length = 0;
    DTF_TRY(wrap_numbers(line, end, scratch));
    json_error_t error;
    *record = json_loadb(scratch->chars, scratch->length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (*record)
        return DTF_OK;
    dtf_make_printable(error.text);
    if (json_error_code(&error) == json_error_premature_end_of_input)
        return dtf_invalid(
            "the JSON object does not end on this line: the file is cut off, or pretty-printed; " ONE_A_LINE);
    if (json_error_code(&error) == json_error_end_of_input_expected)
        return dtf_invalid("more follows the JSON object; " ONE_A_LINE);
    return dtf_invalid("bad JSON: %s", error.text);
}

// An integer beyond 64 bits stays digits, as in a table of text.
static dtf_value wrapped_number(const char *text, size_t length) {
    bool negative = *text == '-';
    if (count_digits(text + negative, text + length) + negative < length)
        return (dtf_value){DTF_VALUE_DOUBLE, .real = *text == 'N' ? NAN : negative ? -INFINITY : INFINITY};
    errno = 0;
    int64_t bits = negative ? strtoll(text, NULL, 10) : (int64_t)strtoull(text, NULL, 10);
    if (errno)
        return (dtf_value){DTF_VALUE_CELL, .text = text, .length = length};
    return (dtf_value){!negative && bits < 0 ? DTF_VALUE_UNSIGNED : DTF_VALUE_INTEGER, .integer = bits};
}

bool dtf_json_line_value(const json_t *json, dtf_value *value) {
    const json_t *number = json_is_object(json) ? json_object_get(json, NUMBER_KEY) : NULL;
    if (json_is_integer(json))
        *value = (dtf_value){DTF_VALUE_INTEGER, .integer = json_integer_value(json)};
    else if (json_is_real(json))
        *value = (dtf_value){DTF_VALUE_DOUBLE, .real = json_real_value(json)};
    else if (json_is_string(json))
        *value = (dtf_value){DTF_VALUE_TEXT, .text = json_string_value(json), .length = json_string_length(json)};
    else if (json_is_boolean(json))
        *value = (dtf_value){DTF_VALUE_BOOL, .integer = json_is_true(json)};
    else if (json_string_length(number) > 0)
        *value = wrapped_number(json_string_value(number), json_string_length(number));
    else
        *value = (dtf_value){.kind = DTF_VALUE_NULL};
    return value->kind != DTF_VALUE_NULL || !json || json_is_null(json);
}
