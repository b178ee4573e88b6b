// Each epoch is a keyed permutation, computed an index at a time, so it needs no table and no state.
//
// Up to FULL_SHUFFLE_LIMIT examples it is one permutation of them all. Beyond, the examples are rotated, cut into
// blocks, the blocks permuted, and the examples permuted again within each window of that sequence. A reader then
// needs only one window's blocks in memory at a time. The last window takes the remainder, so none is small.
#include "data/order.h"

enum {
    FULL_SHUFFLE_LIMIT = 1 << 20,
    WINDOW = 1024 * DTF_ORDER_BLOCK,
    ROUNDS = 8,
    FEWEST_BITS = 6, // a Feistel network on fewer mixes badly
};

// SplitMix64's step.
static uint64_t mix(uint64_t x) {
    x += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

typedef struct {
    uint64_t size, keys[ROUNDS];
    int low_bits, high_bits;
} permutation;

static permutation new_permutation(uint64_t key, int64_t size) {
    int bits = size <= 1 << FEWEST_BITS ? FEWEST_BITS : 64 - __builtin_clzll((uint64_t)size - 1);
    permutation result = {.size = (uint64_t)size, .low_bits = bits / 2, .high_bits = bits - bits / 2};
    for (int round = 0; round < ROUNDS; round++)
        result.keys[round] = key = mix(key);
    return result;
}

static uint64_t scramble(uint64_t half, uint64_t key, int bits) {
    uint64_t x = (half ^ key) * 0xbf58476d1ce4e5b9U;
    return (x ^ x >> 32) * 0x94d049bb133111ebU >> (64 - bits);
}

// A Feistel network permutes the next power of two, and is applied again until the result is below the size.
static int64_t permute(const permutation *order, int64_t index) {
    uint64_t low_mask = ((uint64_t)1 << order->low_bits) - 1, high_mask = ((uint64_t)1 << order->high_bits) - 1;
    uint64_t x = (uint64_t)index;
    do {
        uint64_t low = x & low_mask, high = x >> order->low_bits;
        for (int round = 0; round < ROUNDS; round += 2) {
            high = (high + scramble(low, order->keys[round], order->high_bits)) & high_mask;
            low = (low + scramble(high, order->keys[round + 1], order->low_bits)) & low_mask;
        }
        x = high << order->low_bits | low;
    } while (x >= order->size);
    return (int64_t)x;
}

static uint64_t epoch_key(dtf_order order, int64_t epoch) {
    return mix(mix((uint64_t)order.seed) ^ (uint64_t)epoch);
}

typedef struct {
    int64_t size, rotation;
    permutation blocks;
} block_order;

static block_order new_block_order(uint64_t key, int64_t size) {
    return (block_order){size, (int64_t)(mix(key ^ 1) % (uint64_t)size),
                         new_permutation(mix(key ^ 2), size / DTF_ORDER_BLOCK)};
}

// The example at an index of the sequence of permuted blocks. A last block that is not whole stays last.
static int64_t in_blocks(const block_order *order, int64_t index) {
    int64_t block = index / DTF_ORDER_BLOCK;
    if (block < (int64_t)order->blocks.size)
        block = permute(&order->blocks, block);
    int64_t example = block * DTF_ORDER_BLOCK + index % DTF_ORDER_BLOCK + order->rotation;
    return example < order->size ? example : example - order->size;
}

// Fills in as many of `count` as share the first one's permutation, and returns how many that is.
static int64_t fill_run(dtf_order order, int64_t size, int64_t position, int64_t count, int64_t *examples) {
    int64_t index = position % size, start = 0, end = size;
    uint64_t key = epoch_key(order, position / size);
    bool by_blocks = order.shuffle && size > FULL_SHUFFLE_LIMIT;
    if (by_blocks) {
        int64_t last_start = (size / WINDOW - 1) * WINDOW;
        start = index < last_start ? index - index % WINDOW : last_start;
        end = start < last_start ? start + WINDOW : size;
    }
    if (count > end - index)
        count = end - index;
    permutation within = new_permutation(mix(key ^ (uint64_t)start), end - start);
    for (int64_t i = 0; i < count; i++)
        examples[i] = order.shuffle ? start + permute(&within, index + i - start) : index + i;
    if (by_blocks) {
        block_order blocks = new_block_order(key, size);
        for (int64_t i = 0; i < count; i++)
            examples[i] = in_blocks(&blocks, examples[i]);
    }
    return count;
}

void dtf_order_examples(dtf_order order, int64_t size, int64_t first_position, int64_t count, int64_t *examples) {
    for (int64_t done = 0; done < count;)
        done += fill_run(order, size, first_position + done, count - done, examples + done);
}

int64_t dtf_order_coming_block(dtf_order order, int64_t size, int64_t position) {
    if (!order.shuffle || size <= FULL_SHUFFLE_LIMIT)
        return -1;
    int64_t ahead = position + WINDOW, index = ahead % size;
    block_order blocks = new_block_order(epoch_key(order, ahead / size), size);
    return in_blocks(&blocks, index - index % DTF_ORDER_BLOCK);
}
