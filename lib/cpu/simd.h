// One build for every CPU: a function is compiled once for each vector width, and picks one when it is called.
//
//     DTF_VECTORIZED(void, scale, (float *y, const float *x, float by, int64_t n), (y, x, by, n)) {
//         DTF_SIMD_LOOP
//         for (int64_t i = 0; i < n; i++)
//             y[i] = x[i] * by;
//     }
//
// defines a static function. What its body calls gets the same width only if it is DTF_INLINE.
// This does by hand what target_clones would, whose resolvers crash under TSan and cannot ask Clang 14 for FMA.
#pragma once

typedef enum { DTF_SIMD_BASELINE, DTF_SIMD_AVX2, DTF_SIMD_AVX512 } dtf_simd_level;

// The widest that this CPU has. Tests lower it, while no kernel runs, to reach the other versions.
extern dtf_simd_level dtf_simd;

// A sum that keeps this many running totals vectorizes at any width, and adds in one order at all of them.
enum { DTF_LANES = 16 };

#define DTF_INLINE static inline __attribute__((always_inline))

// Promises that the next loop's iterations are independent: its output may be an input, but not a shifted one.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed" // sanitizers keep loops from vectorizing
#endif
#define DTF_SIMD_LOOP _Pragma("omp simd")

#if defined(__x86_64__)
#define DTF_VECTORIZED(type, name, parameters, arguments) \
    DTF_INLINE type name##_body parameters; \
    __attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx2,fma"))) static type name##_avx512 parameters { \
        return name##_body arguments; \
    } \
    __attribute__((target("avx2,fma"))) static type name##_avx2 parameters { \
        return name##_body arguments; \
    } \
    __attribute__((noinline)) static type name##_baseline parameters { \
        return name##_body arguments; \
    } \
    static type name parameters { \
        return (dtf_simd == DTF_SIMD_AVX512 ? name##_avx512 \
                : dtf_simd == DTF_SIMD_AVX2 ? name##_avx2 \
                                            : name##_baseline) arguments; \
    } \
    DTF_INLINE type name##_body parameters
#else
#define DTF_VECTORIZED(type, name, parameters, arguments) static type name parameters
#endif
