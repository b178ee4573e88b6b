// The inner loop of conv/sparse.c, one for each vector width: sums of scaled rows, added to other rows.
#pragma once

#include <stdint.h>

enum { DTF_ROW_SUM_UNIT = 16 }; // floats: whole vectors of any width

typedef struct {
    float factor;
    int32_t row; // where it starts in `from`
} dtf_row_term;

typedef struct {
    int32_t row; // where it starts in `to`
    int32_t end; // of its terms, which follow those of the sum before
} dtf_row_sum;

typedef struct {
    dtf_row_term *terms;
    dtf_row_sum *sums;
    int count;
} dtf_row_sums;

// Rows have `floats`, a multiple of the unit, and may overlap.
void dtf_add_row_sums_avx2(const dtf_row_sums *list, const float *from, float *to, int64_t floats);
void dtf_add_row_sums_avx512(const dtf_row_sums *list, const float *from, float *to, int64_t floats);
