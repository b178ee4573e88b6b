// A stable radix sort of keys that are not negative, a byte at a time. A block takes a tile of keys, and each of its
// threads stands for one value of the byte, a digit.
#pragma once

#include "cuda/kernels/body.h"

enum { DTF_GPU_DIGIT_BITS = 8, DTF_GPU_DIGITS = 1 << DTF_GPU_DIGIT_BITS, DTF_GPU_SORT_TILE = 512 };

// Keys, and where each was before the sort.
typedef struct {
    int64_t *keys, *origins;
} dtf_gpu_sorted;

// The arguments of all three launches of a pass.
typedef struct {
    int64_t count;
    int64_t length, tiles, shift;
    dtf_gpu_sorted from, to; // the first pass has no origins to read
    int64_t *tallies;        // [digit, tile]: its keys in the tile, and then in all earlier tiles
    int64_t *totals;         // [digit]; with one tile, neither is used
} dtf_gpu_count_digits_args, dtf_gpu_sum_tiles_args, dtf_gpu_deal_keys_args;

typedef struct {
    dtf_gpu_scan_memory scan;
    int64_t earlier[DTF_GPU_DIGITS];   // how many keys with each digit earlier tiles have
    uint16_t ranks[DTF_GPU_SORT_TILE]; // among the tile's keys with the same digit
    uint8_t digits[DTF_GPU_SORT_TILE];
} dtf_gpu_digits;

DTF_GPU_INLINE int dtf_gpu_tile_length(const dtf_gpu_deal_keys_args *a, int64_t tile) {
    return (int)dtf_gpu_min(DTF_GPU_SORT_TILE, a->length - tile * DTF_GPU_SORT_TILE);
}

DTF_GPU_INLINE void dtf_gpu_read_digits(const dtf_gpu_deal_keys_args *a, dtf_gpu_digits *s, int64_t tile, int thread) {
    for (int i = thread, length = dtf_gpu_tile_length(a, tile); i < length; i += DTF_GPU_THREADS)
        s->digits[i] = (uint8_t)(a->from.keys[tile * DTF_GPU_SORT_TILE + i] >> a->shift);
}

DTF_GPU_INLINE void dtf_gpu_tally_digit(const dtf_gpu_count_digits_args *a, const dtf_gpu_digits *s, int64_t tile,
                                        int digit) {
    const int length = dtf_gpu_tile_length(a, tile);
    int found = 0;
    for (int i = 0; i < length; i++)
        found += s->digits[i] == digit;
    a->tallies[digit * a->tiles + tile] = found;
}

DTF_GPU_INLINE void dtf_gpu_count_digits(const dtf_gpu_count_digits_args *a, dtf_gpu_digits *s, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_read_digits, a, s, block.unit);
    DTF_GPU_STEP(block, dtf_gpu_tally_digit, a, s, block.unit);
}

// Here a unit is a digit, and a thread takes some adjacent tiles, from this one to the next thread's.
DTF_GPU_INLINE int64_t dtf_gpu_first_tile(const dtf_gpu_sum_tiles_args *a, int thread) {
    return a->tiles * thread / DTF_GPU_THREADS;
}

DTF_GPU_INLINE void dtf_gpu_add_tallies(const dtf_gpu_sum_tiles_args *a, dtf_gpu_scan_memory *scan, int64_t digit,
                                        int thread) {
    int64_t sum = 0;
    for (int64_t tile = dtf_gpu_first_tile(a, thread); tile < dtf_gpu_first_tile(a, thread + 1); tile++)
        sum += a->tallies[digit * a->tiles + tile];
    scan->sums[0][thread] = sum;
}

DTF_GPU_INLINE void dtf_gpu_run_tallies(const dtf_gpu_sum_tiles_args *a, const dtf_gpu_scan_memory *scan, int64_t digit,
                                        int thread) {
    int64_t before = dtf_gpu_sum_before(scan, thread);
    for (int64_t tile = dtf_gpu_first_tile(a, thread); tile < dtf_gpu_first_tile(a, thread + 1); tile++) {
        const int64_t own = a->tallies[digit * a->tiles + tile];
        a->tallies[digit * a->tiles + tile] = before;
        before += own;
    }
    if (thread == DTF_GPU_THREADS - 1)
        a->totals[digit] = before;
}

DTF_GPU_INLINE void dtf_gpu_sum_tiles(const dtf_gpu_sum_tiles_args *a, dtf_gpu_scan_memory *scan, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_add_tallies, a, scan, block.unit);
    dtf_gpu_scan(scan, block);
    DTF_GPU_STEP(block, dtf_gpu_run_tallies, a, scan, block.unit);
}

DTF_GPU_INLINE void dtf_gpu_rank_digit(const dtf_gpu_deal_keys_args *a, dtf_gpu_digits *s, int64_t tile, int digit) {
    const int length = dtf_gpu_tile_length(a, tile);
    int found = 0;
    for (int i = 0; i < length; i++)
        if (s->digits[i] == digit)
            s->ranks[i] = (uint16_t)found++;
    s->scan.sums[0][digit] = a->tiles > 1 ? a->totals[digit] : found;
    s->earlier[digit] = a->tiles > 1 ? a->tallies[digit * a->tiles + tile] : 0;
}

DTF_GPU_INLINE void dtf_gpu_write_keys(const dtf_gpu_deal_keys_args *a, const dtf_gpu_digits *s, int64_t tile,
                                       int thread) {
    for (int i = thread, length = dtf_gpu_tile_length(a, tile); i < length; i += DTF_GPU_THREADS) {
        const int digit = s->digits[i];
        const int64_t from = tile * DTF_GPU_SORT_TILE + i;
        const int64_t to = dtf_gpu_sum_before(&s->scan, digit) + s->earlier[digit] + s->ranks[i];
        a->to.keys[to] = a->from.keys[from];
        a->to.origins[to] = a->from.origins ? a->from.origins[from] : from;
    }
}

DTF_GPU_INLINE void dtf_gpu_deal_keys(const dtf_gpu_deal_keys_args *a, dtf_gpu_digits *s, dtf_gpu_block block) {
    DTF_GPU_STEP(block, dtf_gpu_read_digits, a, s, block.unit);
    DTF_GPU_STEP(block, dtf_gpu_rank_digit, a, s, block.unit);
    dtf_gpu_scan(&s->scan, block);
    DTF_GPU_STEP(block, dtf_gpu_write_keys, a, s, block.unit);
}

// The first of `length` sorted keys that is at least `key`, or `length`.
DTF_GPU_INLINE int64_t dtf_gpu_lower_bound(const int64_t *keys, int64_t length, int64_t key) {
    int64_t low = 0, high = length;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (keys[middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
