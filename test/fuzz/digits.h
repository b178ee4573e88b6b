// A mutator for JSON that is mostly numbers.
#pragma once

#include <ctype.h>

#include "ops/random.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t length, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t length, size_t room, unsigned seed);

// Most changes of bytes only break the JSON, so every other one replaces a digit by one under `below`.
static inline size_t fuzz_mutate_digits(uint8_t *bytes, size_t length, size_t room, unsigned seed, int below) {
    size_t at = length ? (size_t)dtf_random_below(seed, 0, (int64_t)length) : 0;
    while (at < length && !isdigit(bytes[at]))
        at++;
    if (at == length || dtf_random_below(seed, 1, 2))
        return LLVMFuzzerMutate(bytes, length, room);
    bytes[at] = (uint8_t)('0' + dtf_random_below(seed, 2, below));
    return length;
}
