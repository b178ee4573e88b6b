#include "data/spelling.h"

#include <arpa/inet.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

#include "data/coder.h"
#include "formats/date.h"

#define TRAITS(c) \
    ((c) >= '0' && (c) <= '9' ? 0 \
                              : DTF_BYTE_NOT_DIGIT | ((c) >= 0x80 ? DTF_BYTE_NOT_ASCII : 0) | \
                                    (((c) >= '+' && (c) <= '.') || (c) == '\'' ? DTF_BYTE_MARK : 0))
#define TRAITS_4(c) TRAITS(c), TRAITS((c) + 1), TRAITS((c) + 2), TRAITS((c) + 3)
#define TRAITS_16(c) TRAITS_4(c), TRAITS_4((c) + 4), TRAITS_4((c) + 8), TRAITS_4((c) + 12)
#define TRAITS_64(c) TRAITS_16(c), TRAITS_16((c) + 16), TRAITS_16((c) + 32), TRAITS_16((c) + 48)

const unsigned char dtf_byte_traits[256] = {TRAITS_64(0), TRAITS_64(64), TRAITS_64(128), TRAITS_64(192)};

enum { LONGEST_NUMBER = 40 };

void dtf_spelling_free(dtf_spelling *spelling) {
    free(spelling->owned);
}

static void spell_as(const char *text, size_t length, dtf_spelling *spelling) {
    spelling->text = text;
    spelling->length = length;
}

static void spell_bool(bool value, dtf_spelling *spelling) {
    spell_as(value ? "true" : "false", value ? 4 : 5, spelling);
}

// digits × 10^exponent, without an exponent unless it is tiny.
static void spell_decimal(bool negative, uint64_t digits, int64_t exponent, dtf_spelling *spelling) {
    for (; exponent < 0 && digits % 10 == 0; digits /= 10)
        exponent = digits ? exponent + 1 : 0;
    char *end = spelling->room + sizeof spelling->room, *at = end;
    negative = negative && digits;
    if (exponent < -LONGEST_NUMBER) {
        int length = snprintf(spelling->room, sizeof spelling->room, "%s%" PRIu64 "e%" PRId64, negative ? "-" : "",
                              digits, exponent);
        spell_as(spelling->room, (size_t)length, spelling);
        return;
    }
    do {
        *--at = (char)('0' + digits % 10);
        digits /= 10;
        if (++exponent == 0)
            *--at = '.';
    } while (digits || exponent <= 0);
    if (negative)
        *--at = '-';
    spell_as(at, (size_t)(end - at), spelling);
}

static void spell_integer(int64_t value, dtf_spelling *spelling) {
    spell_decimal(value < 0, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 0, spelling);
}

// With the fewest digits that read back the same.
static void spell_fraction(double value, bool is_float32, dtf_spelling *spelling) {
    char text[32];
    locale_t before = uselocale(dtf_number_locale());
    for (int digits = is_float32 ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        (void)snprintf(text, sizeof text, "%.*e", digits - 1, value);
        if (is_float32 ? strtof(text, NULL) == (float)value : strtod(text, NULL) == value)
            break;
    }
    uselocale(before);
    dtf_decimal number;
    dtf_decimal_parse(text, strlen(text), '.', &number);
    spell_decimal(number.negative, number.digits, number.exponent, spelling);
}

static dtf_status spell_real(double value, bool is_float32, dtf_spelling *spelling) {
    if (isinf(value))
        spell_as(value < 0 ? "-inf" : "inf", value < 0 ? 4 : 3, spelling);
    else if (fabs(value) >= (is_float32 ? 0x1p24 : 0x1p53))
        return dtf_invalid("found %.17g as a %s, which cannot tell integers of that size apart; write the column as "
                           "integers or texts",
                           value, is_float32 ? "float32" : "float64");
    else if (value == trunc(value))
        spell_integer((int64_t)value, spelling);
    else
        spell_fraction(value, is_float32, spelling);
    return DTF_OK;
}

// Not "007", "+44" or "68e10", which are codes, telephone numbers and hexadecimal ids.
static bool looks_like_a_number(const char *text, size_t length, unsigned traits) {
    size_t first = text[0] == '-';
    if (length > LONGEST_NUMBER || first == length || !(traits & (DTF_BYTE_MARK | DTF_BYTE_NOT_ASCII)) ||
        dtf_byte_traits[(unsigned char)text[first]] || dtf_byte_traits[(unsigned char)text[length - 1]])
        return false;
    return text[first] != '0' || first + 1 == length || dtf_byte_traits[(unsigned char)text[first + 1]];
}

// IPv4 has no part above 255 and no leading zero, so 7.000.000.053 is a number.
static bool is_address(dtf_value value) {
    char text[LONGEST_NUMBER + 1];
    (void)snprintf(text, sizeof text, "%.*s", (int)value.length, value.text);
    return inet_pton(AF_INET, text, &(struct in_addr){0}) == 1;
}

// Only a cell can have a decimal comma or marks between thousands, since its table may have been saved so.
static dtf_status read_number(dtf_value value, dtf_number_style style, dtf_decimal *number, bool *is_number) {
    bool with_point = dtf_decimal_parse(value.text, value.length, '.', number);
    *is_number = with_point && !number->grouped;
    if (value.kind != DTF_VALUE_CELL || (!with_point && is_address(value)))
        return DTF_OK;
    dtf_decimal other;
    int64_t integer;
    bool with_comma = dtf_decimal_parse(value.text, value.length, ',', &other);
    if (with_point && with_comma)
        return dtf_cell_number(style, value.text, value.length, number, is_number);
    bool whole = with_comma && !other.grouped && dtf_decimal_to_int64(&other, &integer);
    bool in_thousands =
        with_comma && other.grouped && !style.given && style.ask && !style.ask(style.source, DTF_HAS_DECIMAL_POINTS);
    if (with_comma &&
        (style.given ? style.mark == ','
                     : whole || in_thousands || (style.ask && style.ask(style.source, DTF_HAS_DECIMAL_COMMAS))))
        *number = other, *is_number = true;
    else
        *is_number = with_point;
    return DTF_OK;
}

static dtf_status spell_number(dtf_value value, const dtf_decimal *number, dtf_spelling *spelling) {
    int64_t integer;
    bool whole = dtf_decimal_to_int64(number, &integer);
    // A spreadsheet shows an integer of twelve digits or more as 1.23457E+11, and saves what it shows.
    bool cut_short = number->exponent > 0 && (!whole || integer >= 100000000000 || integer <= -100000000000);
    if (cut_short || (number->real && whole && (integer >= INT64_C(1) << 53 || integer <= -(INT64_C(1) << 53))) ||
        (!whole && (double)number->digits * pow(10, (double)number->exponent) >= 0x1p53))
        return dtf_invalid("found %s, an id that has lost its last digits by being written as a real number; write the "
                           "column as integers or texts, or set \"verbatim\" to true if it is a text",
                           dtf_quote_text(value.text, value.length).chars);
    if (whole) {
        spell_integer(integer, spelling);
    } else if (number->digits < 1000000000000000 || number->exponent < -300) {
        spell_decimal(number->negative, number->digits, number->exponent, spelling);
    } else { // a double with more digits than it needs
        char text[64];
        (void)snprintf(text, sizeof text, "%s%" PRIu64 "e%" PRId64, number->negative ? "-" : "", number->digits,
                       number->exponent);
        return spell_real(strtod_l(text, NULL, dtf_number_locale()), false, spelling);
    }
    return DTF_OK;
}

// Bytes that are not UTF-8 stay as they are.
static void compose_accents(dtf_value value, dtf_spelling *spelling) {
    bool may_change = false; // nothing below U+0300 does
    for (size_t i = 0; i < value.length; i++)
        may_change |= (unsigned char)value.text[i] >= 0xcc;
    utf8proc_uint8_t *composed = NULL;
    utf8proc_ssize_t length = may_change
                                  ? utf8proc_map((const utf8proc_uint8_t *)value.text, (utf8proc_ssize_t)value.length,
                                                 &composed, UTF8PROC_STABLE | UTF8PROC_COMPOSE)
                                  : -1;
    if (length >= 0)
        spell_as(spelling->owned = (char *)composed, (size_t)length, spelling);
}

static bool is_text(dtf_value value, const char *text) {
    return value.length == strlen(text) && memcmp(value.text, text, value.length) == 0;
}

static void spell_time(int64_t micros, dtf_spelling *spelling) {
    spell_as(spelling->room, dtf_date_format(micros, spelling->room), spelling);
}

static dtf_status spell_text(dtf_value value, dtf_number_style style, dtf_spelling *spelling) {
    unsigned traits = 0;
    for (size_t i = 0; i < value.length; i++)
        traits |= dtf_byte_traits[(unsigned char)value.text[i]];
    spell_as(value.text, value.length, spelling);
    if (dtf_is_plainly_spelt(value.text, value.length, traits))
        return DTF_OK;
    dtf_decimal number;
    bool is_number = false;
    int64_t micros;
    if (looks_like_a_number(value.text, value.length, traits))
        DTF_TRY(read_number(value, style, &number, &is_number));
    if (is_number && !number.has_unit && (number.real || number.grouped || number.digits == 0))
        return spell_number(value, &number, spelling);
    if (is_text(value, "True") || is_text(value, "TRUE") || is_text(value, "False") || is_text(value, "FALSE"))
        spell_bool(value.length == 4, spelling);
    else if (value.length > 10 && value.text[4] == '-' && value.text[7] == '-' &&
             dtf_date_parse(value.text, value.length, -1, &micros) == DTF_DATE_READ)
        spell_time(micros, spelling);
    else if (traits & DTF_BYTE_NOT_ASCII)
        compose_accents(value, spelling);
    return DTF_OK;
}

dtf_status dtf_spell(dtf_value value, dtf_number_style style, dtf_spelling *spelling) {
    int64_t micros;
    switch (value.kind) {
    case DTF_VALUE_TEXT:
    case DTF_VALUE_CELL: {
        dtf_status status = spell_text(value, style, spelling);
        if (!status || !style.among_words)
            return status;
        dtf_status_free(status);
        spell_as(value.text, value.length, spelling);
        break;
    }
    case DTF_VALUE_FLOAT:
    case DTF_VALUE_DOUBLE:
        return spell_real(value.real, value.kind == DTF_VALUE_FLOAT, spelling);
    case DTF_VALUE_DATE:
        if (!dtf_checked_mul(value.integer, DTF_DAY_MICROS, &micros))
            return dtf_invalid("found a date %" PRId64 " days from 1970, which is out of range", value.integer);
        spell_time(micros, spelling);
        break;
    case DTF_VALUE_TIME:
        spell_time(value.integer, spelling);
        break;
    case DTF_VALUE_BOOL:
        spell_bool(value.integer, spelling);
        break;
    case DTF_VALUE_UNSIGNED:
        spell_decimal(false, (uint64_t)value.integer, 0, spelling);
        break;
    default:
        spell_integer(value.integer, spelling);
    }
    return DTF_OK;
}

bool dtf_spelt_integer(const char *text, size_t length, int64_t *integer) {
    size_t first = length > 0 && text[0] == '-';
    if (first == length || (text[first] == '0' && length > 1))
        return false;
    uint64_t value = 0;
    for (size_t i = first; i < length; i++) {
        unsigned digit = (unsigned)(text[i] - '0');
        if (digit > 9 || __builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, digit, &value))
            return false;
    }
    *integer = (int64_t)(first ? 0 - value : value);
    return !first || value <= (uint64_t)INT64_MAX + 1;
}
