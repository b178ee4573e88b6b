// Records of one size that each start with a distinct key, and the index that finds them. Internal to this module.
//
// The records lie side by side, and the last fills the place of one that is removed. The index has four bytes an entry:
// a record's number, and in the bits that this leaves, part of its key's hash. It is cut by hash into stripes, which
// are rebuilt one at a time and in place, so growing takes neither a long pause nor a second index.
#pragma once

#include "keyed/form.h"
#include "keyed/region.h"

enum { DTF_KEY_BATCH = 64 };

#define DTF_MOST_KEYS ((int64_t)4000 * 1000 * 1000)

typedef struct {
    uint32_t width;       // in buckets
    uint32_t number_mask; // the bits of an entry that hold the number
} dtf_stripe;

typedef struct {
    size_t stride;
    int64_t count;
    dtf_region records;
    dtf_region changed; // a bit for each record
    dtf_region buckets; // bucket b of stripe s is at b * DTF_KEY_STRIPES + s, so all can grow at the region's end
    dtf_region scratch; // for rebuilding a stripe
    uint64_t scatter;   // odd and random, so that no choice of keys piles them up within a stripe
    dtf_stripe goal;    // what a stripe becomes when it is next rebuilt
    int next_to_widen;
    int64_t added;        // since the last reservation
    int64_t widening_due; // in entries
    dtf_stripe stripes[DTF_KEY_STRIPES];
    uint32_t live[DTF_KEY_STRIPES], used[DTF_KEY_STRIPES]; // entries; the used include the graves of removed ones
} dtf_key_set;

void dtf_key_set_init(dtf_key_set *set, size_t stride);
void dtf_key_set_clear(dtf_key_set *set); // it frees all, and stays usable
int64_t dtf_key_set_bytes(const dtf_key_set *set);

static inline char *dtf_key_set_record(const dtf_key_set *set, int64_t number) {
    return set->records.start + (size_t)number * set->stride;
}

static inline void dtf_key_set_mark(dtf_key_set *set, int64_t number, bool changed) {
    uint64_t *word = (uint64_t *)(void *)set->changed.start + number / 64, bit = (uint64_t)1 << number % 64;
    *word = changed ? *word | bit : *word & ~bit;
}

// The last changed record before that number, or -1.
int64_t dtf_key_set_previous_changed(const dtf_key_set *set, int64_t number);
int64_t dtf_key_set_count_changed(const dtf_key_set *set);
void dtf_key_set_mark_all(dtf_key_set *set, bool changed);
void dtf_key_set_mark_stripe(dtf_key_set *set, int stripe);

// A record's number, or -1.
int64_t dtf_key_set_find_one(const dtf_key_set *set, int64_t key);

// The same for at most DTF_KEY_BATCH keys, whose cache misses overlap. It prefetches each record's first `bytes`.
void dtf_key_set_find(const dtf_key_set *set, const int64_t *keys, int count, size_t bytes, int64_t *numbers);

// Widens the index at once for about so many keys in all. False if there is no room.
bool dtf_key_set_expect(dtf_key_set *set, int64_t count);

// Makes room to add any of these keys, and takes the memory for `spare` others. False if there is none.
bool dtf_key_set_reserve(dtf_key_set *set, const int64_t *keys, int64_t count, int64_t spare);

// For a key that it lacks, and has room for. The rest of the record is undefined.
int64_t dtf_key_set_add(dtf_key_set *set, int64_t key);

void dtf_key_set_remove(dtf_key_set *set, int64_t number);

// Before removing it, to overlap that cache miss with others.
void dtf_key_set_prefetch_entry(const dtf_key_set *set, int64_t number);
