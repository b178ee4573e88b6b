// The one text that stands for a value where it is a class, is hashed, or is a key. Internal to this module.
#pragma once

#include "data/cell_number.h"
#include "data/value.h"

// It starts zeroed, and must not be copied. `text` may be the value's own, and is not terminated.
typedef struct {
    const char *text;
    size_t length;
    char *owned;
    char room[64];
} dtf_spelling;

void dtf_spelling_free(dtf_spelling *spelling);

// For any value but a null or a NaN. A number that has lost digits on its way into the file is an error.
DTF_MUST_USE dtf_status dtf_spell(dtf_value value, dtf_number_style style, dtf_spelling *spelling);

// True for an integer of up to 64 bits as dtf_spell writes one. One above INT64_MAX keeps its bits.
bool dtf_spelt_integer(const char *text, size_t length, int64_t *integer);

// What each byte says of a text that has it.
enum { DTF_BYTE_NOT_DIGIT = 1, DTF_BYTE_MARK = 2, DTF_BYTE_NOT_ASCII = 4 };
extern const unsigned char dtf_byte_traits[256];

// True only if a text is its own spelling. `traits` are those of all its bytes.
static inline bool dtf_is_plainly_spelt(const char *text, size_t length, unsigned traits) {
    if (!(traits & DTF_BYTE_NOT_DIGIT))
        return true;
    if (traits & DTF_BYTE_NOT_ASCII || (traits & DTF_BYTE_MARK && text[0] <= '9'))
        return false;
    return !(length == 4 && text[0] == 'T') && !(length == 5 && text[0] == 'F');
}
