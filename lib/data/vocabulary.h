// Texts, each with a number, found by their bytes. Internal to this module.
#pragma once

#include "base/memory.h"

typedef struct {
    const char *text; // terminated; NULL in a free slot
    size_t length;
    uint64_t hash;
    int64_t number;
} dtf_word;

// Empty when zeroed.
typedef struct {
    dtf_word *slots;
    size_t count, capacity;
    dtf_arena texts;
} dtf_vocabulary;

void dtf_vocabulary_free(dtf_vocabulary *vocabulary);

// The text's number, or -1.
int64_t dtf_vocabulary_find(const dtf_vocabulary *vocabulary, const char *text, size_t length);

// Copies the text and gives it the number, unless it has one. Returns the one that it has.
int64_t dtf_vocabulary_add(dtf_vocabulary *vocabulary, const char *text, size_t length, int64_t number);
