#include "formats/tfrecord.h"

#include <pthread.h>
#include <string.h>
#if defined(__x86_64__)
#include <nmmintrin.h>
#endif

// Row k is the effect of a byte that has k more after it, so that a step takes eight.
static uint32_t crc_table[8][256];

static void fill_crc_table(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int row = 0; row < 8; row++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
            crc_table[row][byte] = crc;
        }
    }
}

static uint32_t crc_by_table(uint32_t crc, const unsigned char *bytes, size_t length) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_crc_table);
    for (; length >= 8; bytes += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        word ^= crc;
        crc = 0;
        for (int i = 0; i < 8; i++)
            crc ^= crc_table[7 - i][word >> 8 * i & 255];
    }
    for (; length > 0; bytes++, length--)
        crc = crc >> 8 ^ crc_table[0][(crc ^ *bytes) & 255];
    return crc;
}

#if defined(__x86_64__)
// The instruction takes three cycles, but one can start in each, so three stretches are summed at once and joined.
enum { STRETCH = 256 };

// Row k is what the checksum's byte k becomes after a stretch of zeros.
static uint32_t skip_table[4][256];

static void fill_skip_table(void) {
    static const unsigned char zeros[STRETCH];
    for (int row = 0; row < 4; row++)
        for (uint32_t byte = 0; byte < 256; byte++)
            skip_table[row][byte] = crc_by_table(byte << 8 * row, zeros, STRETCH);
}

static uint32_t skip_stretch(uint64_t crc) {
    return skip_table[0][crc & 255] ^ skip_table[1][crc >> 8 & 255] ^ skip_table[2][crc >> 16 & 255] ^
           skip_table[3][crc >> 24 & 255];
}

__attribute__((target("sse4.2"))) static uint32_t crc_of_three_stretches(uint32_t crc, const unsigned char *bytes) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_skip_table);
    uint64_t sums[3] = {crc};
    for (size_t at = 0; at < STRETCH; at += 8) {
        for (size_t i = 0; i < 3; i++) {
            uint64_t word;
            memcpy(&word, bytes + i * STRETCH + at, sizeof word);
            sums[i] = _mm_crc32_u64(sums[i], word);
        }
    }
    return skip_stretch(skip_stretch(sums[0]) ^ sums[1]) ^ (uint32_t)sums[2];
}

__attribute__((target("sse4.2"))) static uint32_t crc_by_instruction(uint32_t crc, const unsigned char *bytes,
                                                                     size_t length) {
    for (const size_t step = (size_t)3 * STRETCH; length >= step; bytes += step, length -= step)
        crc = crc_of_three_stretches(crc, bytes);
    for (; length >= 8; bytes += 8, length -= 8) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        crc = (uint32_t)_mm_crc32_u64(crc, word);
    }
    for (; length > 0; bytes++, length--)
        crc = _mm_crc32_u8(crc, *bytes);
    return crc;
}
#endif

static uint32_t crc32c(const void *bytes, size_t length) {
#if defined(__x86_64__)
    if (length > 8 && __builtin_cpu_supports("sse4.2"))
        return ~crc_by_instruction(~0U, bytes, length);
#endif
    return ~crc_by_table(~0U, bytes, length);
}

uint32_t dtf_tfrecord_checksum(const void *bytes, size_t length) {
    uint32_t crc = crc32c(bytes, length);
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}

bool dtf_tfrecord_matches(const unsigned char *head, size_t length) {
    if (length < DTF_TFRECORD_HEADER_BYTES)
        return false;
    uint32_t checksum = dtf_tfrecord_checksum(head, sizeof(uint64_t));
    return memcmp(head + sizeof(uint64_t), &checksum, sizeof checksum) == 0;
}

// Leaves `*out` alone unless the file, read this way, starts with a record or is empty.
static void try_compression(const char *path, dtf_compression compression, dtf_stream **out) {
    dtf_stream *stream = NULL;
    dtf_status_free(dtf_stream_open_as(path, compression, &stream));
    size_t length = 0;
    const unsigned char *head = stream ? dtf_stream_head(stream, &length) : NULL;
    if (stream && (length == 0 || dtf_tfrecord_matches(head, length)))
        *out = stream;
    else
        dtf_stream_close(stream);
}

dtf_status dtf_tfrecord_open_stream(const char *path, dtf_stream **out) {
    *out = NULL;
    try_compression(path, DTF_PLAIN, out);
    if (!*out)
        try_compression(path, DTF_ZLIB, out);
    return *out ? DTF_OK : dtf_stream_open(path, out);
}
