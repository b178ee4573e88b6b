// One line of JSON Lines. Internal to this module.
#pragma once

#include <jansson.h>
#include <math.h>

#include "base/text.h"
#include "data/value.h"

// Parsed, each takes up to some 250 bytes.
enum { DTF_MOST_JSON_LINE_VALUES = 1 << 22 };

// `*record` is an object, or NULL for an empty line. Beyond JSON, it takes NaN and Infinity as Python writes them, and
// numbers of any size. `scratch` is only kept for its memory.
DTF_MUST_USE dtf_status dtf_json_line_parse(const char *line, size_t length, dtf_text *scratch, json_t **record);

// False for a list or an object. NULL is a null. A text is borrowed.
bool dtf_json_line_value(const json_t *json, dtf_value *value);

// Python writes NaN for a missing value of any type, a list too.
static inline bool dtf_json_line_is_missing(dtf_value value) {
    return value.kind == DTF_VALUE_NULL || (value.kind == DTF_VALUE_DOUBLE && isnan(value.real));
}
