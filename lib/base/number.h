// Numbers in text.
#pragma once

#include <stdbool.h>

// True when the whole text is decimal digits whose value is at most `max`: no sign, no spaces.
bool dtf_parse_digits(const char *text, int max, int *value);
