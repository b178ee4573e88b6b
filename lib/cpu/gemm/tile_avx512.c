#include "cpu/gemm/tile.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx2,fma")))
#define INLINE TARGET static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#define EACH_WIDTH(each, rows) each(rows, 1) each(rows, 2) each(rows, 3) each(rows, 4)
#define EACH_SLAB_WIDTH EIGHT_SLAB_WIDTHS
#define ADD_ROW_SUMS dtf_add_row_sums_avx512
#define NONZERO_BITS dtf_nonzero_bits_avx512
#define MULTIPLY_INDEXED dtf_multiply_indexed_avx512

typedef __m512 vector;
enum { LANES = 16, VECTORS = 4, SLAB_VECTORS = 8 };

INLINE vector load(const float *from) {
    return _mm512_loadu_ps(from);
}

INLINE vector spread(float value) {
    return _mm512_set1_ps(value);
}

INLINE vector multiply_add(vector a, vector b, vector c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE __mmask16 first_lanes(int count) {
    return count >= LANES ? 0xffff : count <= 0 ? 0 : (__mmask16)((1U << count) - 1);
}

INLINE vector load_first(const float *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void store_first(float *to, int count, vector value) {
    _mm512_mask_storeu_ps(to, first_lanes(count), value);
}

// Each round interleaves the first half of the rows with the second.
INLINE void transpose(vector rows[LANES]) {
    const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
    UNROLLED
    for (int span = 1; span < LANES; span *= 2) {
        vector mixed[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i++)
            mixed[i] = _mm512_permutex2var_ps(rows[i / 2], i % 2 ? high : low, rows[i / 2 + LANES / 2]);
        UNROLLED
        for (int i = 0; i < LANES; i++)
            rows[i] = mixed[i];
    }
}

INLINE vector add(vector a, vector b) {
    return _mm512_add_ps(a, b);
}

INLINE vector subtract(vector a, vector b) {
    return _mm512_sub_ps(a, b);
}

INLINE vector either(vector a, vector b) {
    return _mm512_or_ps(a, b);
}

INLINE __mmask16 nonzero_lanes(vector value) {
    return _mm512_cmp_ps_mask(value, spread(0), _CMP_NEQ_UQ);
}

INLINE int keep_nonzero(float *values, uint8_t *terms, vector value, int first_term) {
    const __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __mmask16 mask = nonzero_lanes(value);
    __m128i kept = _mm512_cvtepi32_epi8(_mm512_maskz_compress_epi32(mask, lanes));
    _mm512_storeu_ps(values, _mm512_maskz_compress_ps(mask, value));
    _mm_storeu_si128((void *)terms, _mm_add_epi8(kept, _mm_set1_epi8((char)first_term)));
    return __builtin_popcount(mask);
}

#include "cpu/gemm/indexed_body.h"
#include "cpu/gemm/slab_body.h"
#include "cpu/gemm/tile_body.h"

// This one needs the macros of slab_body.h.
#include "cpu/gemm/row_sums_body.h"

const dtf_tile_kernels dtf_tile_avx512 = {64 << 10, multiply, pack, pack_transposed, copy_strip};
// Ice Lake loads about one of these vectors a cycle and multiplies two, so skipping breaks even at 0.45 to 0.5.
const dtf_slab_kernels dtf_slab_avx512 = {SLAB_COLUMNS, SLAB_COLUMNS, 0.4, SLAB_KERNELS};
#endif
