// Values as text that reads back as the same value, in any locale.
#pragma once

#include "base/text.h"
#include "data/value.h"

static inline bool dtf_value_is_text(dtf_value value) {
    return value.kind == DTF_VALUE_TEXT || value.kind == DTF_VALUE_CELL;
}

static inline bool dtf_value_is_real(dtf_value value) {
    return value.kind == DTF_VALUE_FLOAT || value.kind == DTF_VALUE_DOUBLE;
}

// For a value that is no text. A real has the fewest digits that it needs, a date or time is as in RFC 3339 without a
// zone, and a null is nothing.
dtf_phrase dtf_value_text(dtf_value value);

bool dtf_is_utf8(const char *text, size_t length);
