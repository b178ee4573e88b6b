#include "keyed/set.h"

#include <sys/random.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { LINE = 64, WAYS = 16, EMPTY = 0, GRAVE = 1, FIRST_NUMBER = 2 };

// A search goes through a key's own random sequence of its stripe's buckets, up to the first that has an empty entry.
typedef struct {
    uint32_t entries[WAYS];
} bucket;

// A bit for each entry that has `value` under `mask`.
static inline unsigned matches(const bucket *in, uint32_t value, uint32_t mask) {
#ifdef __SSE2__
    const __m128i *quarters = (const void *)in, wanted = _mm_set1_epi32((int)value), kept = _mm_set1_epi32((int)mask);
    __m128i equal[4];
    for (int i = 0; i < 4; i++)
        equal[i] = _mm_cmpeq_epi32(_mm_and_si128(_mm_load_si128(quarters + i), kept), wanted);
    return (unsigned)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_packs_epi32(equal[0], equal[1]), _mm_packs_epi32(equal[2], equal[3])));
#else
    unsigned found = 0;
    for (int i = 0; i < WAYS; i++)
        found |= (unsigned)((in->entries[i] & mask) == value) << i;
    return found;
#endif
}

static inline unsigned empty_ways(const bucket *in) {
    return matches(in, EMPTY, UINT32_MAX);
}

static inline unsigned free_ways(const bucket *in) {
    return matches(in, EMPTY, ~(uint32_t)GRAVE);
}

// Where a search for a key stands.
typedef struct {
    uint64_t state;
    uint32_t stripe, at, tag;
    dtf_stripe shape;
} probe;

static inline uint32_t place_for(uint64_t state, uint32_t width) {
    return (uint32_t)((state >> 32) * width >> 32);
}

static inline probe probe_in(const dtf_key_set *set, uint64_t hash, dtf_stripe shape) {
    uint64_t state = hash * set->scatter;
    return (probe){state, (uint32_t)(hash >> 56), place_for(state, shape.width),
                   (uint32_t)(hash >> 24) & ~shape.number_mask, shape};
}

static inline probe probe_for(const dtf_key_set *set, int64_t key) {
    uint64_t hash = dtf_key_hash(key);
    return probe_in(set, hash, set->stripes[hash >> 56]);
}

static inline bucket *bucket_at(const dtf_key_set *set, uint32_t stripe, uint32_t at) {
    return (bucket *)(void *)set->buckets.start + (size_t)at * DTF_KEY_STRIPES + stripe;
}

// Knuth's generator has the full period, so it comes to every bucket.
static inline void advance(probe *search) {
    search->state = search->state * 6364136223846793005 + 1442695040888963407;
    search->at = place_for(search->state, search->shape.width);
}

// Negative for an entry that is empty or a grave.
static inline int64_t number_of(uint32_t entry, uint32_t number_mask) {
    return (int64_t)(entry & number_mask) - FIRST_NUMBER;
}

void dtf_key_set_init(dtf_key_set *set, size_t stride) {
    *set = (dtf_key_set){.stride = stride, .scatter = 0x9e3779b97f4a7c15, .next_to_widen = DTF_KEY_STRIPES};
    uint64_t random;
    if (getrandom(&random, sizeof random, GRND_NONBLOCK) == sizeof random)
        set->scatter = random | 1;
}

void dtf_key_set_clear(dtf_key_set *set) {
    dtf_region_free(&set->records);
    dtf_region_free(&set->changed);
    dtf_region_free(&set->buckets);
    dtf_region_free(&set->scratch);
    dtf_key_set_init(set, set->stride);
}

int64_t dtf_key_set_bytes(const dtf_key_set *set) {
    return (int64_t)(set->records.bytes + set->changed.bytes + set->buckets.bytes + set->scratch.bytes);
}

// --- Changes. The bits past the last record are clear.

static uint64_t *changed_words(const dtf_key_set *set) {
    return (void *)set->changed.start;
}

int64_t dtf_key_set_previous_changed(const dtf_key_set *set, int64_t number) {
    for (number--; number >= 0; number -= number % 64 + 1) {
        uint64_t rest = changed_words(set)[number / 64] << (63 - number % 64);
        if (rest)
            return number - __builtin_clzll(rest);
    }
    return -1;
}

int64_t dtf_key_set_count_changed(const dtf_key_set *set) {
    int64_t count = 0;
    for (int64_t i = 0; i < dtf_ceil_div(set->count, 64); i++)
        count += __builtin_popcountll(changed_words(set)[i]);
    return count;
}

void dtf_key_set_mark_all(dtf_key_set *set, bool changed) {
    for (int64_t i = 0; i < set->count / 64; i++)
        changed_words(set)[i] = changed ? UINT64_MAX : 0;
    for (int64_t number = set->count - set->count % 64; number < set->count; number++)
        dtf_key_set_mark(set, number, changed);
}

void dtf_key_set_mark_stripe(dtf_key_set *set, int stripe) {
    for (uint32_t at = 0; at < set->stripes[stripe].width; at++) {
        const bucket *in = bucket_at(set, (uint32_t)stripe, at);
        for (int way = 0; way < WAYS; way++)
            if (in->entries[way] >= FIRST_NUMBER)
                dtf_key_set_mark(set, number_of(in->entries[way], set->stripes[stripe].number_mask), true);
    }
}

// --- Finding

static int64_t search_from(const dtf_key_set *set, probe search, int64_t key) {
    for (;; advance(&search)) {
        const bucket *in = bucket_at(set, search.stripe, search.at);
        for (unsigned ways = matches(in, search.tag, ~search.shape.number_mask); ways; ways &= ways - 1) {
            int64_t number = number_of(in->entries[__builtin_ctz(ways)], search.shape.number_mask);
            if (number >= 0 && dtf_record_key(dtf_key_set_record(set, number)) == key)
                return number;
        }
        if (empty_ways(in))
            return -1;
    }
}

int64_t dtf_key_set_find_one(const dtf_key_set *set, int64_t key) {
    return set->count ? search_from(set, probe_for(set, key), key) : -1;
}

// GCC drops a call of a function that only prefetches, unless it has been inlined first.
static inline __attribute__((always_inline)) void prefetch_record(const dtf_key_set *set, int64_t number,
                                                                  size_t bytes) {
    enum { MOST_BYTES = 4 * LINE }; // the processor follows a longer run by itself
    const char *record = dtf_key_set_record(set, number);
    bytes = DTF_MIN(bytes, MOST_BYTES);
    for (size_t at = 0; at < bytes - 1; at += LINE)
        __builtin_prefetch(record + at, 0, 2);
    __builtin_prefetch(record + bytes - 1, 0, 2);
}

typedef struct {
    probe place;
    unsigned ways; // of its bucket, that may yet be the key's; the first one's record is on its way
    int key;       // which of the batch
} open_search;

// Reads what was prefetched for it, a bucket or a record, and prefetches the next. False when the search has ended.
static inline bool go_on(const dtf_key_set *set, open_search *search, int64_t key, size_t bytes, int64_t *number) {
    probe *place = &search->place;
    const bucket *in = bucket_at(set, place->stripe, place->at);
    if (!search->ways)
        search->ways = matches(in, place->tag, ~place->shape.number_mask) & (place->tag ? ~0U : ~free_ways(in));
    else if (dtf_record_key(dtf_key_set_record(set, *number)) == key)
        return false;
    else
        search->ways &= search->ways - 1;
    if (search->ways) {
        *number = number_of(in->entries[__builtin_ctz(search->ways)], place->shape.number_mask);
        prefetch_record(set, *number, bytes);
        return true;
    }
    *number = -1;
    if (empty_ways(in))
        return false;
    advance(place);
    __builtin_prefetch(bucket_at(set, place->stripe, place->at));
    return true;
}

static void finish_searches(const dtf_key_set *set, open_search *searches, int open, const int64_t *keys, size_t bytes,
                            int64_t *numbers) {
    while (open) {
        int still_open = 0;
        for (int i = 0; i < open; i++)
            if (go_on(set, &searches[i], keys[searches[i].key], bytes, &numbers[searches[i].key]))
                searches[still_open++] = searches[i];
        open = still_open;
    }
}

// The first entry that matches in the first bucket is nearly always the key's. The loops for that are kept short, so
// that the processor has many of their cache misses under way.
void dtf_key_set_find(const dtf_key_set *set, const int64_t *keys, int count, size_t bytes, int64_t *numbers) {
    if (!set->count) {
        for (int i = 0; i < count; i++)
            numbers[i] = -1;
        return;
    }
    const bucket *homes[DTF_KEY_BATCH];
    uint32_t tags[DTF_KEY_BATCH], masks[DTF_KEY_BATCH];
    for (int i = 0; i < count; i++) {
        probe place = probe_for(set, keys[i]);
        __builtin_prefetch(homes[i] = bucket_at(set, place.stripe, place.at));
        tags[i] = place.tag;
        masks[i] = place.shape.number_mask;
    }
    for (int i = 0; i < count; i++) {
        unsigned ways = matches(homes[i], tags[i], ~masks[i]);
        numbers[i] = ways ? number_of(homes[i]->entries[__builtin_ctz(ways)], masks[i]) : -1;
        if (numbers[i] >= 0)
            prefetch_record(set, numbers[i], bytes);
    }
    int unsettled[DTF_KEY_BATCH], open = 0;
    for (int i = 0; i < count; i++)
        if (numbers[i] < 0 || dtf_record_key(dtf_key_set_record(set, numbers[i])) != keys[i])
            unsettled[open++] = i;
    open_search searches[DTF_KEY_BATCH];
    for (int i = 0; i < open; i++)
        searches[i] = (open_search){probe_for(set, keys[unsettled[i]]), 0, unsettled[i]};
    finish_searches(set, searches, open, keys, bytes, numbers);
}

// --- Growing

// The share of a stripe's entries that are live when the index widens, and just afterwards. Small records get a dense
// index, which is slower to search and to grow, so that it stays a small part of the whole.
typedef struct {
    double before, after;
} load;

static load load_for(size_t stride) {
    return stride < 24 ? (load){0.93, 0.88} : stride < 48 ? (load){0.87, 0.76} : (load){0.75, 0.56};
}

// With graves, a stripe may not be fuller than this.
static bool can_take(dtf_stripe stripe, load aim, int64_t entries) {
    return (double)entries < (aim.before + 1) / 2 * WAYS * stripe.width;
}

// A stripe's buckets lie far apart and would share a few sets of the cache, so it is rebuilt in the scratch.
static void rebuild(dtf_key_set *set, uint32_t stripe) {
    enum { AHEAD = 16 };
    dtf_stripe old = set->stripes[stripe], goal = set->goal;
    bucket *built = (void *)set->scratch.start;
    uint32_t *numbers = (void *)(built + goal.width), count = 0;
    uint8_t *filled = (void *)(numbers + (size_t)goal.width * WAYS);
    for (uint32_t at = 0; at < old.width; at++) {
        __builtin_prefetch(bucket_at(set, stripe, DTF_MIN(at + AHEAD, old.width - 1)));
        const bucket *in = bucket_at(set, stripe, at);
        for (int way = 0; way < WAYS; way++) {
            numbers[count] = (uint32_t)number_of(in->entries[way], old.number_mask);
            count += in->entries[way] >= FIRST_NUMBER;
        }
    }
    memset(built, 0, goal.width * sizeof *built);
    memset(filled, 0, goal.width);
    for (uint32_t i = 0; i < count; i++) {
        __builtin_prefetch(dtf_key_set_record(set, numbers[DTF_MIN(i + 2 * AHEAD, count - 1)]));
        probe place = probe_in(set, dtf_key_hash(dtf_record_key(dtf_key_set_record(set, numbers[i]))), goal);
        while (filled[place.at] == WAYS)
            advance(&place);
        built[place.at].entries[filled[place.at]++] = place.tag | (numbers[i] + FIRST_NUMBER);
    }
    for (uint32_t at = 0; at < goal.width; at++)
        *bucket_at(set, stripe, at) = built[at];
    set->stripes[stripe] = goal;
    set->used[stripe] = count;
}

// For stripes of up to `fullest` live entries.
static bool widen(dtf_key_set *set, int64_t fullest) {
    size_t width = (size_t)((double)fullest / (load_for(set->stride).after * WAYS)) + 1;
    if (!dtf_region_grow(&set->scratch, width * (2 * sizeof(bucket) + 1)) ||
        !dtf_region_grow(&set->buckets, width * DTF_KEY_STRIPES * sizeof(bucket)))
        return false;
    uint64_t numbers = width * DTF_KEY_STRIPES * WAYS + FIRST_NUMBER;
    set->goal = (dtf_stripe){(uint32_t)width, (uint32_t)(UINT64_MAX >> __builtin_clzll(numbers))};
    set->next_to_widen = 0;
    set->widening_due = set->added = 0;
    return true;
}

// All stripes fill at one pace. Each new key pays for a few entries, so that they are not all rebuilt in one step.
static void widen_some(dtf_key_set *set) {
    load aim = load_for(set->stride);
    set->widening_due += (int64_t)((double)set->added * 3 * aim.before / (1 - aim.before));
    set->added = 0;
    for (; set->next_to_widen < DTF_KEY_STRIPES && set->widening_due > 0; set->next_to_widen++) {
        if (set->stripes[set->next_to_widen].width == set->goal.width)
            continue;
        set->widening_due -= set->live[set->next_to_widen];
        rebuild(set, (uint32_t)set->next_to_widen);
    }
    if (set->next_to_widen == DTF_KEY_STRIPES)
        set->widening_due = 0;
}

bool dtf_key_set_expect(dtf_key_set *set, int64_t count) {
    int64_t fullest = DTF_MIN(count, DTF_MOST_KEYS) / DTF_KEY_STRIPES;
    return (double)fullest <= load_for(set->stride).before * WAYS * set->goal.width || widen(set, fullest);
}

static bool take_memory(dtf_key_set *set, int64_t total, int64_t fullest) {
    return total <= DTF_MOST_KEYS && dtf_region_grow(&set->records, (size_t)total * set->stride) &&
           dtf_region_grow(&set->changed, (size_t)dtf_ceil_div(total, 64) * sizeof(uint64_t)) &&
           ((double)fullest <= load_for(set->stride).before * WAYS * set->goal.width || widen(set, fullest));
}

bool dtf_key_set_reserve(dtf_key_set *set, const int64_t *keys, int64_t count, int64_t spare) {
    if (!count)
        return true;
    int64_t coming[DTF_KEY_STRIPES] = {0}, fullest = 0, total = set->count + count;
    for (int64_t i = 0; i < count; i++)
        coming[dtf_key_hash(keys[i]) >> 56]++;
    for (int s = 0; s < DTF_KEY_STRIPES; s++)
        fullest = DTF_MAX(fullest, set->live[s] + coming[s]);
    load aim = load_for(set->stride);
    // A stripe may get more than its share of the spare keys.
    if (!take_memory(set, total + spare, fullest + 2 * dtf_ceil_div(spare, DTF_KEY_STRIPES)))
        return false;
    widen_some(set);
    for (uint32_t s = 0; s < DTF_KEY_STRIPES; s++)
        if (!can_take(set->stripes[s], aim, set->used[s] + coming[s]) ||
            total + FIRST_NUMBER > set->stripes[s].number_mask)
            rebuild(set, s);
    return true;
}

// --- Adding and removing

int64_t dtf_key_set_add(dtf_key_set *set, int64_t key) {
    probe place = probe_for(set, key);
    while (!free_ways(bucket_at(set, place.stripe, place.at)))
        advance(&place);
    bucket *in = bucket_at(set, place.stripe, place.at);
    uint32_t *entry = &in->entries[__builtin_ctz(free_ways(in))];
    set->used[place.stripe] += *entry == EMPTY;
    set->live[place.stripe]++;
    *entry = place.tag | (uint32_t)(set->count + FIRST_NUMBER);
    memcpy(dtf_key_set_record(set, set->count), &key, sizeof key);
    set->added++;
    return set->count++;
}

// Leaves `place` at the bucket.
static uint32_t *entry_of(const dtf_key_set *set, int64_t number, probe *place) {
    *place = probe_for(set, dtf_record_key(dtf_key_set_record(set, number)));
    for (;; advance(place)) {
        bucket *in = bucket_at(set, place->stripe, place->at);
        unsigned ways = matches(in, place->tag | (uint32_t)(number + FIRST_NUMBER), UINT32_MAX);
        if (ways)
            return &in->entries[__builtin_ctz(ways)];
    }
}

void dtf_key_set_remove(dtf_key_set *set, int64_t number) {
    probe place;
    uint32_t *entry = entry_of(set, number, &place);
    *entry = empty_ways(bucket_at(set, place.stripe, place.at)) ? EMPTY : GRAVE;
    set->used[place.stripe] -= *entry == EMPTY;
    set->live[place.stripe]--;
    int64_t last = --set->count;
    if (number != last) {
        entry = entry_of(set, last, &place);
        *entry = place.tag | (uint32_t)(number + FIRST_NUMBER);
        memcpy(dtf_key_set_record(set, number), dtf_key_set_record(set, last), set->stride);
        dtf_key_set_mark(set, number, changed_words(set)[last / 64] >> last % 64 & 1);
    }
    dtf_key_set_mark(set, last, false);
}

void dtf_key_set_prefetch_entry(const dtf_key_set *set, int64_t number) {
    probe place = probe_for(set, dtf_record_key(dtf_key_set_record(set, number)));
    __builtin_prefetch(bucket_at(set, place.stripe, place.at));
}
