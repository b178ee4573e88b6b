#include "data/fingerprint.h"

#include <string.h>
#include <xxhash.h>

// False at the first value that is not a byte's. By their bits, so that -0.0 is not 0.
static bool reals_to_bytes(const float *reals, int64_t count, uint8_t *bytes) {
    for (int64_t i = 0; i < count; i++) {
        bytes[i] = reals[i] >= 0 && reals[i] <= UINT8_MAX ? (uint8_t)reals[i] : 0;
        float back = bytes[i];
        uint32_t bits[2];
        memcpy(&bits[0], &back, sizeof back);
        memcpy(&bits[1], &reals[i], sizeof back);
        if (bits[0] != bits[1])
            return false;
    }
    return true;
}

static bool integers_to_bytes(const int64_t *integers, int64_t count, uint8_t *bytes) {
    for (int64_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)integers[i];
        if (bytes[i] != integers[i])
            return false;
    }
    return true;
}

// Pixels and text are hashed as the bytes that they are, which spares widening them.
uint64_t dtf_hash_block(dtf_number_type type, const void *numbers, int64_t count, dtf_dtype dtype, uint64_t seed) {
    if (type == DTF_NUMBER_U8)
        return XXH3_64bits_withSeed(numbers, (size_t)count, seed);
    dtf_dtype wide_dtype = dtype == DTF_FLOAT32 ? DTF_FLOAT32 : DTF_INT64;
    size_t wide_bytes = (size_t)count * dtf_dtype_size(wide_dtype);
    bool ready = type == dtf_number_type_of(wide_dtype) && (uintptr_t)numbers % dtf_dtype_size(wide_dtype) == 0;
    DTF_AUTO_FREE void *copy = ready ? NULL : dtf_realloc(NULL, wide_bytes, 1);
    if (copy)
        dtf_numbers_convert(type, numbers, count, wide_dtype, copy);
    const void *wide = copy ? copy : numbers;
    uint8_t bytes[DTF_HASHED_BLOCK];
    if (dtype == DTF_FLOAT32 ? reals_to_bytes(wide, count, bytes) : integers_to_bytes(wide, count, bytes))
        return XXH3_64bits_withSeed(bytes, (size_t)count, seed);
    return XXH3_64bits_withSeed(wide, wide_bytes, seed);
}

static void add_block(dtf_block_hasher *hasher, dtf_number_type type, const void *numbers, dtf_dtype dtype) {
    uint64_t seed = hasher->hashes.count ? hasher->hashes.items[hasher->hashes.count - 1] : 0;
    DTF_PUSH(&hasher->hashes, dtf_hash_block(type, numbers, DTF_HASHED_BLOCK, dtype, seed));
}

void dtf_block_hasher_add(dtf_block_hasher *hasher, dtf_number_type type, const void *numbers, int64_t count,
                          dtf_dtype dtype) {
    size_t size = dtf_number_size(type);
    for (int64_t done = 0, some; done < count; done += some) {
        const char *next = (const char *)numbers + (size_t)done * size;
        some = DTF_MIN(count - done, DTF_HASHED_BLOCK - hasher->rest_count);
        if (some == DTF_HASHED_BLOCK) {
            add_block(hasher, type, next, dtype);
            continue;
        }
        if (!hasher->rest)
            hasher->rest = dtf_realloc(NULL, DTF_HASHED_BLOCK, size);
        memcpy(hasher->rest + (size_t)hasher->rest_count * size, next, (size_t)some * size);
        hasher->rest_count = (hasher->rest_count + some) % DTF_HASHED_BLOCK;
        if (hasher->rest_count == 0)
            add_block(hasher, type, hasher->rest, dtype);
    }
}

void dtf_block_hasher_free(dtf_block_hasher *hasher) {
    free(hasher->hashes.items);
    free(hasher->rest);
    *hasher = (dtf_block_hasher){0};
}
