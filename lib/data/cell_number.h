// What a number's spelling in a cell means, given what is known of its table. Internal to this module.
#pragma once

#include "base/status.h"
#include "formats/decimal.h"

typedef struct {
    char mark;  // '.' or ',', or 0 if nothing has settled it
    bool given; // by the option "decimal"
} dtf_number_style;

// `*is_number` is false for a text that is no number under either mark. An error is a number that is ambiguous, or has
// the other mark.
DTF_MUST_USE dtf_status dtf_cell_number(dtf_number_style style, const char *text, size_t length, dtf_decimal *number,
                                        bool *is_number);
