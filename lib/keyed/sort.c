#include "keyed/sort.h"

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS, FEW = 48 };

static unsigned digit_of(int64_t key, int shift) {
    return (unsigned)(((uint64_t)key ^ (uint64_t)INT64_MIN) >> shift) % DIGITS;
}

static void sort_by_insertion(int64_t *keys, size_t count) {
    for (size_t i = 1; i < count; i++) {
        int64_t key = keys[i];
        size_t place = i;
        for (; place > 0 && keys[place - 1] > key; place--)
            keys[place] = keys[place - 1];
        keys[place] = key;
    }
}

// An American flag sort. qsort would take a second array as large.
static void sort_from(int64_t *keys, size_t count, int shift) {
    if (count <= FEW) {
        sort_by_insertion(keys, count);
        return;
    }
    size_t next[DIGITS], ends[DIGITS] = {0};
    for (size_t i = 0; i < count; i++)
        ends[digit_of(keys[i], shift)]++;
    for (size_t digit = 0, start = 0; digit < DIGITS; digit++) {
        next[digit] = start;
        start = ends[digit] += start;
    }
    for (size_t digit = 0, start = 0; digit < DIGITS; start = ends[digit++]) {
        while (next[digit] < ends[digit]) {
            int64_t key = keys[next[digit]];
            for (unsigned home; (home = digit_of(key, shift)) != digit;) {
                int64_t displaced = keys[next[home]];
                keys[next[home]++] = key;
                key = displaced;
            }
            keys[next[digit]++] = key;
        }
        if (shift)
            sort_from(keys + start, ends[digit] - start, shift - DIGIT_BITS);
    }
}

size_t dtf_keys_sort_distinct(int64_t *keys, size_t count) {
    sort_from(keys, count, 64 - DIGIT_BITS);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || keys[i] != keys[kept - 1])
            keys[kept++] = keys[i];
    return kept;
}
