#include "cpu/gemm/tile.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_WIDTH(each, rows) each(rows, 1) each(rows, 2)
#define EACH_SLAB_WIDTH(each) EIGHT_SLAB_WIDTHS(each) each(9) each(10) each(11) each(12) each(13) each(14)
#define ADD_ROW_SUMS dtf_add_row_sums_avx2
#define NONZERO_BITS dtf_nonzero_bits_avx2
#define MULTIPLY_INDEXED dtf_multiply_indexed_avx2

typedef __m256 vector;
enum { LANES = 8, VECTORS = 2, SLAB_VECTORS = 14 };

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

INLINE vector add(vector a, vector b) {
    return _mm256_add_ps(a, b);
}

INLINE vector subtract(vector a, vector b) {
    return _mm256_sub_ps(a, b);
}

INLINE vector either(vector a, vector b) {
    return _mm256_or_ps(a, b);
}

INLINE unsigned nonzero_lanes(vector value) {
    return (unsigned)_mm256_movemask_ps(_mm256_cmp_ps(value, spread(0), _CMP_NEQ_UQ));
}

static uint64_t lanes_of_mask[1 << LANES]; // the number of each set bit, a byte each

__attribute__((constructor)) static void number_lanes(void) {
    for (unsigned mask = 0; mask < 1 << LANES; mask++)
        for (unsigned lane = LANES; lane-- > 0;)
            if (mask >> lane & 1)
                lanes_of_mask[mask] = lanes_of_mask[mask] << 8 | lane;
}

INLINE int keep_nonzero(float *values, uint8_t *terms, vector value, int first_term) {
    unsigned mask = nonzero_lanes(value);
    __m128i lanes = _mm_loadu_si64(&lanes_of_mask[mask]);
    _mm256_storeu_ps(values, _mm256_permutevar8x32_ps(value, _mm256_cvtepu8_epi32(lanes)));
    _mm_storeu_si64(terms, _mm_add_epi8(lanes, _mm_set1_epi8((char)first_term)));
    return __builtin_popcount(mask);
}

#include "cpu/gemm/indexed_body.h"
#include "cpu/gemm/slab_body.h"
#include "cpu/gemm/tile_body.h"

// This one needs the macros of slab_body.h.
#include "cpu/gemm/row_sums_body.h"

const dtf_tile_kernels dtf_tile_avx2 = {32 << 10, multiply, pack, pack_transposed, copy_strip};
const dtf_slab_kernels dtf_slab_avx2 = {12 * LANES, SLAB_COLUMNS, 0.625, SLAB_KERNELS};
#endif
