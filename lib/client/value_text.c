#include "client/value_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "formats/date.h"
#include "formats/decimal.h"

static void spell_real(double value, bool narrow, dtf_phrase *text) {
    locale_t previous = uselocale(dtf_number_locale());
    for (int digits = narrow ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text->chars, sizeof text->chars, "%.*g", digits, value);
        double read = strtod(text->chars, NULL);
        if (narrow ? (float)read == (float)value : read == value)
            break;
    }
    uselocale(previous);
}

// Midnight is written out, so that a column has one form.
static void spell_time(int64_t micros, dtf_phrase *text) {
    size_t length = dtf_date_format(micros, text->chars);
    if (micros % DTF_DAY_MICROS == 0)
        (void)snprintf(text->chars + length, sizeof text->chars - length, " 00:00:00");
}

dtf_phrase dtf_value_text(dtf_value value) {
    dtf_phrase text;
    text.chars[0] = '\0';
    int64_t micros;
    if (value.kind == DTF_VALUE_BOOL)
        (void)snprintf(text.chars, sizeof text.chars, "%s", value.integer ? "true" : "false");
    else if (value.kind == DTF_VALUE_DATE && dtf_checked_mul(value.integer, DTF_DAY_MICROS, &micros))
        dtf_date_format(micros, text.chars);
    else if (value.kind == DTF_VALUE_INTEGER || value.kind == DTF_VALUE_DATE)
        (void)snprintf(text.chars, sizeof text.chars, "%" PRId64, value.integer);
    else if (value.kind == DTF_VALUE_UNSIGNED)
        (void)snprintf(text.chars, sizeof text.chars, "%" PRIu64, (uint64_t)value.integer);
    else if (dtf_value_is_real(value) && isnan(value.real))
        (void)snprintf(text.chars, sizeof text.chars, "NaN");
    else if (dtf_value_is_real(value))
        spell_real(value.real, value.kind == DTF_VALUE_FLOAT, &text);
    else if (value.kind == DTF_VALUE_TIME)
        spell_time(value.integer, &text);
    return text;
}

bool dtf_is_utf8(const char *text, size_t length) {
    utf8proc_int32_t character;
    for (utf8proc_ssize_t taken; length > 0; text += taken, length -= (size_t)taken)
        if ((taken = utf8proc_iterate((const utf8proc_uint8_t *)text, (utf8proc_ssize_t)length, &character)) < 0)
            return false;
    return true;
}
