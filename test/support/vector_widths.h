// For tests that lower dtf_simd to reach each width's kernels. Include it after cmocka.h.
#pragma once

#include "cpu/simd.h"

// A test's set-up. The first call, which comes before any test, notes the CPU's own width.
static inline int use_the_widest(void **state) {
    (void)state;
    static dtf_simd_level widest;
    dtf_simd = widest = dtf_simd > widest ? dtf_simd : widest;
    return 0;
}

static inline void need_vectors(void) {
    if (dtf_simd == DTF_SIMD_BASELINE)
        skip();
}
