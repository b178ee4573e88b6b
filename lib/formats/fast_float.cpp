// The library is all templates, so this needs a C++ compiler but no C++ runtime.
#include <cmath>
#include <fast_float/fast_float.h>

extern "C" {
#include "formats/fast_float.h"
}

double dtf_fast_float(const char *text, size_t length) {
    double value = NAN;
    return fast_float::from_chars(text, text + length, value).ptr == text + length ? value : NAN;
}
