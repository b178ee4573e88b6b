// The checksum of TensorFlow's records and checkpoints.
#pragma once

#include <isa-l/crc.h>
#include <stddef.h>
#include <stdint.h>

// Extends a checksum, which starts as 0, by under 2 GB.
static inline uint32_t dtf_crc32c(uint32_t crc, const void *bytes, size_t length) {
    crc = ~crc32_iscsi((unsigned char *)bytes, (int)length, ~crc);
#if defined(__x86_64__)
    // ISA-L 2.30 leaves the upper halves of the vector registers in use, which slows all the SSE code that follows.
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroupper" ::: "memory");
#endif
    return crc;
}

// Rotated and offset, as the files store it.
static inline uint32_t dtf_crc32c_masked(uint32_t crc) {
    return (crc >> 15 | crc << 17) + 0xa282ead8U;
}
