// How the values in a table or a record become one column's numbers. Internal to this module.
#pragma once

#include <string.h>

#include "base/map.h"
#include "data/coded.h"
#include "data/decode.h"
#include "data/spelling.h"
#include "data/vocabulary.h"

typedef enum {
    DTF_CODE_NUMBERS,
    DTF_CODE_HASHES,
    DTF_CODE_KEYS,
    DTF_CODE_CLASSES,
    DTF_CODE_CARRIED,
} dtf_coder_kind;

// Does not change while values are added, so threads may share it.
typedef struct {
    const dtf_column *column;
    dtf_coder_kind kind;
    dtf_number_type stored; // float64 in a column that is yet to be scaled
    size_t size;            // of a stored number
    int64_t min, max;       // the integers that surely fit
    dtf_number_style style; // of cells: the decoder sets it once it knows more than the option "decimal" says
    bool splits;            // a text is a list
    bool plain_integers;    // an integer from `min` to `max` is coded as itself
    bool plain_texts;       // dtf_coder_put_plain_text may succeed
    bool texts_are_cells;   // those of a format with types are trimmed, and may be missing, as a cell is
    bool lacks_split;       // the placeholder is shaped for a list, which its one text is not parted into
    bool has_missing;
    bool nan_is_missing;
    _Alignas(int64_t) char missing[8]; // as it is stored
    uint64_t buckets;                  // 0 unless texts are hashed
    uint64_t *seeds;                   // for the first positions, the hash of "POSITION:"
    int64_t seed_count;
    dtf_vocabulary classes; // listed or fitted, with their indexes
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

// The same for a run of numbers, all at one position, and in bulk where it can be. `*bad` is the index of an error.
DTF_MUST_USE dtf_status dtf_coder_add_numbers(const dtf_coder *coder, int64_t position, dtf_number_type type,
                                              const void *numbers, int64_t count, dtf_coded *out, int64_t *bad);

static inline bool dtf_coder_takes_text(const dtf_coder *coder) {
    return coder->kind != DTF_CODE_NUMBERS;
}

// For a value from `min` to `max`.
static inline void dtf_coder_put(const dtf_coder *coder, int64_t value, char *out) {
    if (coder->stored == DTF_NUMBER_F32)
        memcpy(out, &(float){(float)value}, sizeof(float));
    else if (coder->size == sizeof(int32_t))
        memcpy(out, &(int32_t){(int32_t)value}, sizeof(int32_t));
    else if (coder->stored == DTF_NUMBER_F64)
        memcpy(out, &(double){(double)value}, sizeof(double));
    else if (coder->size == sizeof(int64_t))
        memcpy(out, &value, sizeof value);
    else
        *out = (char)value;
}

// The fast paths below write `size` bytes as dtf_coder_add would, or else return false and leave the value to it.

static inline bool dtf_coder_put_plain_integer(const dtf_coder *coder, int64_t value, char *out) {
    if (!coder->plain_integers || value < coder->min || value > coder->max)
        return false;
    dtf_coder_put(coder, value, out);
    return true;
}

// For a null or an empty cell. The caller counts it among the `missing`.
static inline bool dtf_coder_put_plain_missing(const dtf_coder *coder, char *out) {
    if (!coder->has_missing || coder->splits || coder->kind > DTF_CODE_KEYS)
        return false;
    if (coder->size == sizeof(int32_t))
        memcpy(out, coder->missing, sizeof(int32_t));
    else
        memcpy(out, coder->missing, coder->size);
    return true;
}

#define DTF_FNV_BASIS 0xcbf29ce484222325U
#define DTF_FNV_PRIME 0x100000001b3U

// For a text or a cell that is hashed, or is a key.
static inline bool dtf_coder_put_plain_text(const dtf_coder *coder, int64_t position, const char *text, size_t length,
                                            char *out) {
    if (!coder->plain_texts || length == 0 || (coder->buckets && position >= coder->seed_count))
        return false;
    uint64_t hash = coder->buckets ? coder->seeds[position] : DTF_FNV_BASIS;
    unsigned traits = 0;
    for (size_t i = 0; i < length; i++) {
        hash = (hash ^ (unsigned char)text[i]) * DTF_FNV_PRIME;
        traits |= dtf_byte_traits[(unsigned char)text[i]];
    }
    if (!dtf_is_plainly_spelt(text, length, traits) || text[0] == ' ' || text[0] == '\t' || text[length - 1] == ' ' ||
        text[length - 1] == '\t' || (length <= 4 && traits && coder->has_missing && dtf_is_missing_value(text, length)))
        return false;
    int64_t code = (int64_t)(coder->buckets ? hash % coder->buckets : hash), integer;
    dtf_coder_put(coder, !coder->buckets && !traits && dtf_spelt_integer(text, length, &integer) ? integer : code, out);
    return true;
}

// For a column of numbers: those that its dtype would change are errors.
DTF_MUST_USE dtf_status dtf_coder_put_numbers(const dtf_coder *coder, dtf_number_type type, const void *numbers,
                                              int64_t count, char *out);

// Writes float64s.
void dtf_numbers_widen(dtf_number_type type, const void *numbers, int64_t count, char *out);

// FNV-1a of the text as it is, going on from the position's seed.
void dtf_coder_put_hash(const dtf_coder *coder, int64_t position, const char *text, size_t length, char *out);

// The index of a class that the source lists, or -1. "1.0" finds the class "1".
int64_t dtf_coder_find_class(const dtf_coder *coder, const char *text);

DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_coder_unknown_class(const dtf_coder *coder, const char *text);

// For a message: the text in quotes, printable, and cut short if it is long.
dtf_phrase dtf_quote_text(const char *text, size_t length);

// Adds a name to a list for a message, which stops growing when it is long.
void dtf_list_name(dtf_text *list, const char *name, size_t length);
