#include "client/value_text.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <utf8proc.h>

#include "formats/decimal.h"

enum { DAY_SECONDS = 86400, MICROSECONDS = 1000000 };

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

static void spell_date(int64_t days, dtf_phrase *text) {
    struct tm date = {0};
    gmtime_r(&(time_t){(time_t)(int32_t)days * DAY_SECONDS}, &date);
    (void)snprintf(text->chars, sizeof text->chars, "%04d-%02d-%02d", date.tm_year + 1900, date.tm_mon + 1,
                   date.tm_mday);
}

static void spell_time(int64_t microseconds, dtf_phrase *text) {
    const int64_t day = (int64_t)DAY_SECONDS * MICROSECONDS;
    int64_t rest = microseconds % day;
    spell_date(microseconds / day - (rest < 0), text);
    rest += rest < 0 ? day : 0;
    int seconds = (int)(rest / MICROSECONDS), fraction = (int)(rest % MICROSECONDS);
    size_t length = strlen(text->chars);
    (void)snprintf(text->chars + length, sizeof text->chars - length, "T%02d:%02d:%02d%s%.*d", seconds / 3600,
                   seconds / 60 % 60, seconds % 60, fraction ? "." : "", fraction ? 6 : 0, fraction);
}

dtf_phrase dtf_value_text(dtf_value value) {
    dtf_phrase text;
    text.chars[0] = '\0';
    if (value.kind == DTF_VALUE_BOOL)
        (void)snprintf(text.chars, sizeof text.chars, "%s", value.integer ? "true" : "false");
    else if (value.kind == DTF_VALUE_INTEGER)
        (void)snprintf(text.chars, sizeof text.chars, "%" PRId64, value.integer);
    else if (value.kind == DTF_VALUE_UNSIGNED)
        (void)snprintf(text.chars, sizeof text.chars, "%" PRIu64, (uint64_t)value.integer);
    else if (dtf_value_is_real(value) && isnan(value.real))
        (void)snprintf(text.chars, sizeof text.chars, "NaN");
    else if (dtf_value_is_real(value))
        spell_real(value.real, value.kind == DTF_VALUE_FLOAT, &text);
    else if (value.kind == DTF_VALUE_DATE)
        spell_date(value.integer, &text);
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
