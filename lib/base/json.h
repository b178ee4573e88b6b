// Helpers around jansson.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"
#include "base/text.h"

// A number, or "nan", "inf" or "-inf", which JSON has no numbers for.
json_t *dtf_json_real(double value);

// The reverse. Anything else is NaN.
double dtf_json_real_value(const json_t *value);

// A string even when the text is not UTF-8: bytes outside ASCII then become '?'.
json_t *dtf_json_text(const char *text);

// What a value is, for "found X" in a message: `"abc"`, `3.5`, `a list of 3`, `an object`.
dtf_phrase dtf_json_describe(const json_t *value);

// Enough for a graph file of the most nodes, and for any message between tasks.
#define DTF_JSON_MAX_MEMORY ((int64_t)4e9)

// Parses text that is not trusted, which need not end with a zero. Any value will do, and a key that appears twice will
// not. Parsed JSON takes up to 80 times its text's size, so that is measured first: it must be within `max_memory`, and
// leave the process as much again. Errors are DTF_INVALID, and one of syntax gives its place and may quote the text.
DTF_MUST_USE dtf_status dtf_json_parse(const char *text, size_t length, int64_t max_memory, json_t **value);

// Members of an object. One that is absent or of another type is "", 0 or false.
const char *dtf_json_string_at(const json_t *object, const char *key);
int64_t dtf_json_int_at(const json_t *object, const char *key);
bool dtf_json_bool_at(const json_t *object, const char *key);

// {"code", "message"}, the form in which an error crosses the network.
json_t *dtf_status_to_json(dtf_status status);
DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_status_from_json(const json_t *error);
