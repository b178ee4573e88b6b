#include "data/vocabulary.h"

#include <string.h>
#include <xxhash.h>

void dtf_vocabulary_free(dtf_vocabulary *vocabulary) {
    free(vocabulary->slots);
    dtf_arena_free(&vocabulary->texts);
    *vocabulary = (dtf_vocabulary){0};
}

static dtf_word *probe(const dtf_vocabulary *vocabulary, const char *text, size_t length, uint64_t hash) {
    for (size_t at = hash;; at++) {
        dtf_word *slot = &vocabulary->slots[at & (vocabulary->capacity - 1)];
        if (!slot->text || (slot->hash == hash && slot->length == length && memcmp(slot->text, text, length) == 0))
            return slot;
    }
}

static void grow(dtf_vocabulary *vocabulary) {
    dtf_word *old = vocabulary->slots;
    size_t old_capacity = vocabulary->capacity;
    vocabulary->capacity = old_capacity ? 2 * old_capacity : 16;
    vocabulary->slots = DTF_NEW_ARRAY(dtf_word, vocabulary->capacity);
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].text)
            *probe(vocabulary, old[i].text, old[i].length, old[i].hash) = old[i];
    free(old);
}

int64_t dtf_vocabulary_find(const dtf_vocabulary *vocabulary, const char *text, size_t length) {
    const dtf_word *slot = vocabulary->count ? probe(vocabulary, text, length, XXH3_64bits(text, length)) : NULL;
    return slot && slot->text ? slot->number : -1;
}

int64_t dtf_vocabulary_add(dtf_vocabulary *vocabulary, const char *text, size_t length, int64_t number) {
    if (2 * vocabulary->count >= vocabulary->capacity)
        grow(vocabulary);
    uint64_t hash = XXH3_64bits(text, length);
    dtf_word *slot = probe(vocabulary, text, length, hash);
    if (!slot->text) {
        char *copy = dtf_arena_alloc(&vocabulary->texts, length + 1, 1);
        *slot = (dtf_word){length ? memcpy(copy, text, length) : copy, length, hash, number};
        vocabulary->count++;
    }
    return slot->number;
}
