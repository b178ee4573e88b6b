#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"

enum { LONGEST_SPELLED_WORD = 100 };

char *dtf_vformat(const char *format, va_list args) {
    char *text = NULL;
    return vasprintf(&text, format, args) < 0 ? dtf_strdup(format) : text;
}

char *dtf_format(const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = dtf_vformat(format, args);
    va_end(args);
    return text;
}

void dtf_text_append(dtf_text *text, const char *bytes, size_t length) {
    if (!text->chars || text->capacity - text->length <= length) {
        text->capacity = 2 * text->length + length + 32;
        text->chars = dtf_realloc(text->chars, text->capacity, 1);
    }
    if (length)
        memcpy(text->chars + text->length, bytes, length);
    text->length += length;
    text->chars[text->length] = '\0';
}

void dtf_text_printf(dtf_text *text, const char *format, ...) {
    va_list args;
    va_start(args, format);
    DTF_AUTO_FREE char *piece = dtf_vformat(format, args);
    va_end(args);
    dtf_text_append(text, piece, strlen(piece));
}

dtf_phrase dtf_bytes_text(int64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.5 && unit + 1 < DTF_COUNT(units); unit++)
        amount /= 1000;
    dtf_phrase phrase;
    (void)snprintf(phrase.chars, sizeof phrase.chars, "%.3g %s", amount, units[unit]);
    return phrase;
}

dtf_phrase dtf_duration_text(double seconds) {
    dtf_phrase phrase;
    long whole = (long)DTF_MIN(seconds + 0.5, 1e15);
    if (seconds < 9.95)
        (void)snprintf(phrase.chars, sizeof phrase.chars, "%.1f s", seconds);
    else if (whole < 120)
        (void)snprintf(phrase.chars, sizeof phrase.chars, "%ld s", whole);
    else if (whole < 3600)
        (void)snprintf(phrase.chars, sizeof phrase.chars, "%ld min %ld s", whole / 60, whole % 60);
    else
        (void)snprintf(phrase.chars, sizeof phrase.chars, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return phrase;
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Edits between two words, ignoring case. Swapping two neighbours is one edit.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][LONGEST_SPELLED_WORD + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = DTF_MIN(above[j - 1] + !same_letter(a[i - 1], b[j - 1]), DTF_MIN(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                row[j] = DTF_MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void dtf_speller_offer(dtf_speller *speller, const char *known) {
    size_t wrong_length = strlen(speller->wrong), known_length = strlen(known);
    if (wrong_length > LONGEST_SPELLED_WORD || known_length > LONGEST_SPELLED_WORD)
        return;
    size_t distance = edit_distance(speller->wrong, wrong_length, known, known_length);
    bool contained = DTF_MIN(wrong_length, known_length) >= 3 &&
                     (strcasestr(known, speller->wrong) || strcasestr(speller->wrong, known));
    bool near = distance <= DTF_MAX(wrong_length, known_length) * 2 / 5 || distance <= 1 || contained;
    if (near && (!speller->best || distance < speller->distance)) {
        speller->best = known;
        speller->distance = distance;
    }
}

dtf_phrase dtf_speller_hint(const dtf_speller *speller) {
    dtf_phrase phrase = {""};
    if (speller->best)
        (void)snprintf(phrase.chars, sizeof phrase.chars, "; did you mean \"%s\"?", speller->best);
    return phrase;
}

void dtf_make_printable(char *text) {
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if ((*c < ' ' && *c != '\n' && *c != '\t') || *c == 0x7f)
            *c = '?';
        else if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] <= 0x9f) // the C1 controls, in UTF-8
            c[0] = c[1] = '?';
    }
}

uint64_t dtf_hash_bytes(const void *bytes, size_t length) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}
