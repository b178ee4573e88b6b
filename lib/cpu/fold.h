// Folding a run of elements into one value, in an order that depends on its length alone.
#pragma once

#include <stdint.h>

#include "cpu/simd.h"

#define DTF_FOLD_ADD(total, x) ((total) + (x))
#define DTF_FOLD_MAX(total, x) ((x) > (total) ? (x) : (total))
#define DTF_FOLD_MAX_OR_NAN(total, x) ((((x) > (total)) | ((x) != (x))) ? (x) : (total))

// The longest run for which a float sum by DTF_FOLD is accurate enough: each lane then adds 256 terms.
enum { DTF_FOLD_RUN = 256 * DTF_LANES };

// Defines `Total name(const Item *a, const Item *b, int64_t count)`, which combines `term`, an expression of a[i] and
// b[i], for each i.
#define DTF_FOLD(name, Total, Item, start, COMBINE, term) \
    DTF_INLINE Total name(const Item *a, __attribute__((unused)) const Item *b, int64_t count) { \
        Total total = start; \
        int64_t whole = count - count % DTF_LANES; \
        if (whole > 0) { \
            Total lanes[DTF_LANES]; \
            for (int lane = 0; lane < DTF_LANES; lane++) \
                lanes[lane] = start; \
            for (int64_t first = 0; first < whole; first += DTF_LANES) { \
                DTF_SIMD_LOOP \
                for (int lane = 0; lane < DTF_LANES; lane++) { \
                    int64_t i = first + lane; \
                    Total next = (Total)(term); \
                    lanes[lane] = COMBINE(lanes[lane], next); \
                } \
            } \
            DTF_FOLD_HALVES(COMBINE, 8) \
            DTF_FOLD_HALVES(COMBINE, 4) \
            DTF_FOLD_HALVES(COMBINE, 2) \
            total = COMBINE(lanes[0], lanes[1]); \
        } \
        for (int64_t i = whole; i < count; i++) { \
            Total next = (Total)(term); \
            total = COMBINE(total, next); \
        } \
        return total; \
    }

#define DTF_FOLD_HALVES(COMBINE, half) \
    DTF_SIMD_LOOP \
    for (int lane = 0; lane < (half); lane++) \
        lanes[lane] = COMBINE(lanes[lane], lanes[lane + (half)]);

_Static_assert(DTF_LANES == 16, "DTF_FOLD halves 16 lanes");

// Defines a float sum of any length, with the same arguments. Its runs are added in double.
#define DTF_LONG_SUM(name, term) \
    DTF_FOLD(name##_run, float, float, 0, DTF_FOLD_ADD, term) \
    DTF_INLINE float name(const float *a, const float *b, int64_t count) { \
        double total = 0; \
        for (int64_t at = 0; at < count; at += DTF_FOLD_RUN) \
            total += name##_run(a + at, b + at, count - at < DTF_FOLD_RUN ? count - at : DTF_FOLD_RUN); \
        return (float)total; \
    }
