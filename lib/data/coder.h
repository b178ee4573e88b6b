// How the values in a table or a record become one column's numbers. Internal to this module.
#pragma once

#include <string.h>

#include "base/map.h"
#include "data/coded.h"
#include "data/decode.h"
#include "data/value.h"

// Never changes once made, so threads may share it.
typedef struct {
    const dtf_column *column;
    dtf_number_type stored;
    size_t size;      // of a stored number
    int64_t min, max; // the integers that surely fit
    bool has_missing;
    _Alignas(int64_t) char missing[8]; // as it is stored
    uint64_t buckets;                  // 0 unless texts are hashed
    uint64_t *seeds;                   // for each position, the hash of "POSITION:"
    dtf_map classes;                   // from a text to its int64_t index
    dtf_arena arena;
} dtf_coder;

typedef struct {
    dtf_coder *items;
    size_t count;
} dtf_coders;

// One for each column of the decoding, whose stored types it settles. They are freed whether or not this fails.
DTF_MUST_USE dtf_status dtf_coders_init(dtf_decoding *decoding, dtf_coders *coders);
void dtf_coders_free(dtf_coders *coders);

// Adds one value of the cell at `position` among those chosen: one number, unless the source splits texts into lists or
// is carried. An error says what was found and expected, and the caller adds the place. It does not count how often a
// value comes, so a decoder may code a dictionary's entries once and copy the results.
DTF_MUST_USE dtf_status dtf_coder_add(const dtf_coder *coder, int64_t position, dtf_value value, dtf_coded *out);

static inline bool dtf_coder_takes_text(const dtf_coder *coder) {
    return coder->buckets || coder->classes.count;
}

// For a value from `min` to `max`.
static inline void dtf_coder_put(const dtf_coder *coder, int64_t value, char *out) {
    if (coder->stored == DTF_NUMBER_F32)
        memcpy(out, &(float){(float)value}, sizeof(float));
    else if (coder->size == sizeof(int32_t))
        memcpy(out, &(int32_t){(int32_t)value}, sizeof(int32_t));
    else if (coder->size == sizeof(int64_t))
        memcpy(out, &value, sizeof value);
    else
        *out = (char)value;
}

// For any numbers: those that the column's dtype would change are errors.
DTF_MUST_USE dtf_status dtf_coder_put_numbers(const dtf_coder *coder, dtf_number_type type, const void *numbers,
                                              int64_t count, char *out);

// FNV-1a, going on from the position's seed.
static inline void dtf_coder_put_hash(const dtf_coder *coder, int64_t position, const char *text, size_t length,
                                      char *out) {
    uint64_t hash = coder->seeds[position];
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (unsigned char)text[i]) * 0x100000001b3U;
    dtf_coder_put(coder, (int64_t)(hash % coder->buckets), out);
}

// The index of a class, or -1. "1.0" finds the class "1".
int64_t dtf_coder_find_class(const dtf_coder *coder, const char *text);

DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_coder_unknown_class(const dtf_coder *coder, const char *text);

// For a message: the text in quotes, printable, and cut short if it is long.
dtf_phrase dtf_quote_text(const char *text, size_t length);

// Adds a name to a list for a message, which stops growing when it is long.
void dtf_list_name(dtf_text *list, const char *name, size_t length);
