#include "cpu/gemm_tile.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_WIDTH(each, rows) each(rows, 1) each(rows, 2)

typedef __m256 vector;
enum { LANES = 8, VECTORS = 2 };

INLINE vector load(const float *from) {
    return _mm256_loadu_ps(from);
}

INLINE vector spread(float value) {
    return _mm256_set1_ps(value);
}

INLINE vector multiply_add(vector a, vector b, vector c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE __m256i first_lanes(int count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vector load_first(const float *from, int count) {
    return count >= LANES ? load(from) : _mm256_maskload_ps(from, first_lanes(count));
}

INLINE void store_first(float *to, int count, vector value) {
    if (count >= LANES)
        _mm256_storeu_ps(to, value);
    else
        _mm256_maskstore_ps(to, first_lanes(count), value);
}

INLINE void transpose(vector rows[LANES]) {
    vector pairs[LANES], fours[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        int first = i / 4 * 4 + i % 4 / 2;
        fours[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        fours[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < LANES / 2; i++) {
        rows[i] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(fours[i], fours[i + 4], 0x31);
    }
}

#include "cpu/gemm_tile_body.h"

const dtf_tile_kernels dtf_tile_avx2 = {32 << 10, multiply, pack, pack_transposed, copy_strip};
#endif
