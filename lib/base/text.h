// Building strings, and wording things for people.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// Freed with free().
DTF_NEVER_NULL DTF_PRINTF(1) char *dtf_format(const char *format, ...);
DTF_NEVER_NULL char *dtf_vformat(const char *format, va_list args);

// A growing string, empty when zeroed. DTF_AUTO_FREE works on one.
typedef struct dtf_text {
    char *chars;
    size_t length, capacity;
} dtf_text;

void dtf_text_append(dtf_text *text, const char *bytes, size_t length);
DTF_PRINTF(2) void dtf_text_printf(dtf_text *text, const char *format, ...);

static inline const char *dtf_text_get(const dtf_text *text) {
    return text->chars ? text->chars : "";
}

// A short string returned by value, for use as a printf argument: dtf_bytes_text(n).chars.
typedef struct {
    char chars[192];
} dtf_phrase;

dtf_phrase dtf_bytes_text(int64_t bytes);     // "313 kB"
dtf_phrase dtf_duration_text(double seconds); // "0.4 s", "2 min 5 s"

// Finds the known word that a wrong one was probably meant to be: offer each, then read the hint.
typedef struct {
    const char *wrong;
    const char *best;
    size_t distance;
} dtf_speller;

void dtf_speller_offer(dtf_speller *speller, const char *known);

// `; did you mean "X"?`, or nothing when no word is near.
dtf_phrase dtf_speller_hint(const dtf_speller *speller);

// Replaces control characters other than newline and tab, so that a name cannot drive a terminal.
void dtf_make_printable(char *text);

// FNV-1a.
uint64_t dtf_hash_bytes(const void *bytes, size_t length);
