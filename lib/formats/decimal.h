// Numbers as tables spell them, read the same way in every locale.
#pragma once

#include <locale.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// digits × 10^exponent
typedef struct {
    uint64_t digits; // the first 19 that count
    int64_t exponent;
    bool negative, infinite;
    bool inexact;      // more digits followed
    bool grouped;      // it had marks between thousands
    bool marked;       // it had a point or a comma, in either role
    bool real;         // it had a decimal mark, an exponent or a percent sign
    bool has_unit;     // a percent sign or a currency's
    const char *plain; // the text that was parsed, if fast_float takes it as it is
    size_t plain_length;
} dtf_decimal;

// Takes "-1.5e3", "+1", ".5", "inf", "true", "false", and thousands in groups of three, parted by the other mark, a
// no-break space or an apostrophe. `mark` is the decimal mark, '.' or ','. "5%" is 0.05, and "$5" and "5 €" are 5.
bool dtf_decimal_parse(const char *text, size_t length, char mark, dtf_decimal *number);

// False for a fraction, and beyond int64.
bool dtf_decimal_to_int64(const dtf_decimal *number, int64_t *out);

double dtf_decimal_to_double(const dtf_decimal *number);

// Rounds to double and then to float32, as NumPy does. False if the number is too large.
bool dtf_decimal_to_float(const dtf_decimal *number, float *out);

// True for nothing, and for NA, N/A, #N/A, NaN, null and ? in any letter case.
bool dtf_is_missing_value(const char *text, size_t length);

// The locale in which numbers are read and written, for uselocale.
locale_t dtf_number_locale(void);
