#include "formats/decimal.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "formats/fast_float.h"

static locale_t number_locale;

static void load_number_locale(void) {
    number_locale = newlocale(LC_ALL_MASK, "C", NULL);
}

locale_t dtf_number_locale(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_number_locale);
    return number_locale;
}

// `word` is in lower case.
static bool is_word(const char *text, size_t length, const char *word) {
    size_t i = 0;
    while (i < length && word[i] && (text[i] >= 'A' && text[i] <= 'Z' ? text[i] + 'a' - 'A' : text[i]) == word[i])
        i++;
    return i == length && !word[i];
}

bool dtf_is_missing_value(const char *text, size_t length) {
    static const char *const words[] = {"", "na", "nan", "null", "?", "n/a", "#n/a"};
    for (size_t i = 0; length <= 4 && i < DTF_COUNT(words); i++)
        if (is_word(text, length, words[i]))
            return true;
    return false;
}

typedef struct {
    const char *at, *end;
} cursor;

static inline bool take(cursor *in, const char *token) {
    size_t length = strlen(token);
    bool found = (size_t)(in->end - in->at) >= length && memcmp(in->at, token, length) == 0;
    in->at += found ? length : 0;
    return found;
}

static inline bool take_minus(cursor *in) {
    return take(in, "-") || (!take(in, "+") && take(in, "\u2212"));
}

// Returns how many there were.
static inline int64_t take_digits(cursor *in, bool fraction, dtf_decimal *number) {
    const char *start = in->at;
    for (unsigned digit; in->at < in->end && (digit = (unsigned)(*in->at - '0')) <= 9; in->at++) {
        if (number->digits < 1000000000000000000U) {
            number->digits = 10 * number->digits + digit;
            number->exponent -= fraction;
        } else {
            number->inexact |= digit != 0;
            number->exponent += !fraction;
        }
    }
    return in->at - start;
}

static bool take_groups(cursor *in, char mark, dtf_decimal *number) {
    const char *const marks[] = {mark == '.' ? "," : ".", "\u00a0", "\u202f", "'", "\u2019"};
    for (size_t i = 0; i < DTF_COUNT(marks) && !number->grouped; i++)
        for (; take(in, marks[i]); number->grouped = true, number->marked = i == 0)
            if (take_digits(in, false, number) != 3)
                return false;
    return true;
}

static inline bool parse_bare(cursor in, char mark, dtf_decimal *number) {
    const char *text = in.at;
    size_t length = (size_t)(in.end - in.at);
    *number = (dtf_decimal){.negative = take_minus(&in)};
    const char *start = in.at;
    int64_t count = take_digits(&in, false, number);
    if (count >= 1 && count <= 3 && *start != '0' && in.at < in.end && *in.at != mark &&
        !take_groups(&in, mark, number))
        return false;
    if (in.at < in.end && *in.at == mark) {
        in.at++;
        number->marked = number->real = true;
        count += take_digits(&in, true, number);
    }
    if (count == 0) {
        size_t rest = (size_t)(in.end - start);
        number->infinite = is_word(start, rest, "inf") || is_word(start, rest, "infinity");
        number->digits = is_word(text, length, "true");
        return number->infinite || number->digits || is_word(text, length, "false");
    }
    if (!number->grouped && (take(&in, "e") || take(&in, "E"))) {
        dtf_decimal power = {.negative = take_minus(&in)};
        if (take_digits(&in, false, &power) == 0)
            return false;
        number->real = true;
        number->exponent += (power.negative ? -1 : 1) * (int64_t)DTF_MIN(power.digits, (uint64_t)1 << 40);
    }
    return in.at == in.end;
}

static bool take_last(cursor *in, const char *token) {
    size_t length = strlen(token);
    bool found = (size_t)(in->end - in->at) >= length && memcmp(in->end - length, token, length) == 0;
    in->end -= found ? length : 0;
    return found;
}

static bool take_any(cursor *in, bool (*take_one)(cursor *, const char *), const char *const *tokens) {
    while (*tokens && !take_one(in, *tokens))
        tokens++;
    return *tokens != NULL;
}

// A spreadsheet saves a cell as it is shown.
static bool parse_with_unit(cursor in, char mark, dtf_decimal *number) {
    static const char *const currencies[] = {"$", "\u20ac", "\u00a3", "\u00a5", "\u20b9", NULL};
    static const char *const spaces[] = {" ", "\u00a0", "\u202f", NULL};
    bool percent = take_last(&in, "%"), minus_first = false;
    if (percent || take_any(&in, take_last, currencies)) {
        take_any(&in, take_last, spaces);
    } else {
        minus_first = take_minus(&in);
        if (!take_any(&in, take, currencies))
            return false;
        take_any(&in, take, spaces);
    }
    bool ends_in_digit = in.at < in.end && in.end[-1] >= '0' && in.end[-1] <= '9'; // unlike "true" and "inf"
    if (!ends_in_digit || !parse_bare(in, mark, number) || (minus_first && number->negative))
        return false;
    number->negative |= minus_first;
    number->exponent -= percent ? 2 : 0;
    number->real |= percent;
    number->has_unit = true;
    return true;
}

bool dtf_decimal_parse(const char *text, size_t length, char mark, dtf_decimal *number) {
    cursor in = {text, text + length};
    if (!parse_bare(in, mark, number))
        return parse_with_unit(in, mark, number);
    if (mark == '.' && !number->grouped && text[0] >= '-' && text[0] <= '9')
        number->plain = text, number->plain_length = length;
    return true;
}

bool dtf_decimal_to_int64(const dtf_decimal *number, int64_t *out) {
    uint64_t value = number->digits;
    for (int64_t exponent = number->exponent; value && exponent < 0; exponent++, value /= 10)
        if (value % 10)
            return false;
    for (int64_t exponent = number->exponent; value && exponent > 0; exponent--)
        if (__builtin_mul_overflow(value, 10, &value))
            return false;
    *out = (int64_t)(number->negative ? 0 - value : value);
    return !number->infinite && !number->inexact && value <= (uint64_t)INT64_MAX + number->negative;
}

double dtf_decimal_to_double(const dtf_decimal *number) {
    static const double powers[] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
    double sign = 1 - 2 * number->negative;
    if (number->infinite)
        return sign * INFINITY;
    // Both operands are exact, so the quotient is rounded once. That spares writing "1,5" anew for fast_float.
    if (number->digits < UINT64_C(1) << DBL_MANT_DIG && (uint64_t)-number->exponent < DTF_COUNT(powers))
        return sign * (double)number->digits / powers[-number->exponent];
    if (number->plain)
        return dtf_fast_float(number->plain, number->plain_length);
    char text[64];
    int length =
        snprintf(text, sizeof text, "%" PRIu64 "%de%" PRId64, number->digits, number->inexact, number->exponent - 1);
    return sign * dtf_fast_float(text, (size_t)length);
}

bool dtf_decimal_to_float(const dtf_decimal *number, float *out) {
    double value = dtf_decimal_to_double(number);
    // Some threads flush denormals, so all must.
    *out = (float)(fabs(value) < FLT_MIN ? copysign(0, value) : value);
    return number->infinite || !isinf(*out);
}
