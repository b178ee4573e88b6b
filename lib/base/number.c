#include "base/number.h"

#include <stdint.h>

bool dtf_parse_digits(const char *text, int max, int *value) {
    int64_t sum = 0;
    do {
        if (*text < '0' || *text > '9')
            return false;
        sum = sum * 10 + (*text - '0');
        if (sum > max)
            return false;
    } while (*++text);
    *value = (int)sum;
    return true;
}
