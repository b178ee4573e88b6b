// The fast_float library, for C.
#pragma once

#include <stddef.h>

// Rounds to the nearest, in every locale. NaN unless the whole text is a number such as "-1.5e3" or "inf".
double dtf_fast_float(const char *text, size_t length);
