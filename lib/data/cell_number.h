// What a number's spelling in a cell means, given what is known of its table. Internal to this module.
#pragma once

#include "base/status.h"
#include "formats/decimal.h"

typedef enum {
    DTF_HAS_DECIMAL_POINTS,
    DTF_HAS_DECIMAL_COMMAS,
    DTF_HAS_THOUSANDS, // some number has the other mark between them, and can be read no other way
} dtf_mark_question;

// With neither `given` nor `ask`, the decimal mark is a point.
typedef struct {
    char mark;  // '.' or ',', if it is given
    bool given; // by the option "decimal"
    bool (*ask)(void *source, dtf_mark_question question);
    void *source;
    bool among_words; // so a number that cannot be read surely is a word too, and no id that has been mangled
} dtf_number_style;

// `*is_number` is false for a text that is no number under either mark. An error is a number that is ambiguous, or has
// the other mark.
DTF_MUST_USE dtf_status dtf_cell_number(dtf_number_style style, const char *text, size_t length, dtf_decimal *number,
                                        bool *is_number);
