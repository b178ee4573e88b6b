#include "cpu/simd.h"

dtf_simd_level dtf_simd;

#if defined(__x86_64__)
__attribute__((constructor)) static void detect_width(void) {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return;
    dtf_simd = DTF_SIMD_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq"))
        dtf_simd = DTF_SIMD_AVX512;
}
#endif
