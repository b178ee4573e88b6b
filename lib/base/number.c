#include "base/number.h"

#include <stdlib.h>

bool dtf_parse_digits(const char *text, int max, int *value) {
    char *end;
    long long parsed = strtoll(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || parsed > max)
        return false;
    *value = (int)parsed;
    return true;
}
