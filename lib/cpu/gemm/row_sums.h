// The inner loops of conv/sparse.c, one set for each vector width: sums of scaled rows, added to other rows.
#pragma once

#include <stdint.h>

enum { DTF_ROW_SUM_UNIT = 16 }; // floats: whole vectors of any width

typedef struct {
    float factor;
    int32_t row; // where it starts in `from`
} dtf_row_term;

typedef struct {
    int32_t row;        // where it starts in `to`
    int32_t first, end; // of its terms
} dtf_row_sum;

typedef struct {
    dtf_row_term *terms;
    dtf_row_sum *sums;
    int count;
} dtf_row_sums;

// A bit for each of up to 64 values, set unless it is zero.
uint64_t dtf_nonzero_bits_avx2(const float *values, int count);
uint64_t dtf_nonzero_bits_avx512(const float *values, int count);

// Rows have `floats`, a multiple of the unit, and may overlap.
void dtf_add_row_sums_avx2(const dtf_row_sums *list, const float *from, float *to, int64_t floats);
void dtf_add_row_sums_avx512(const dtf_row_sums *list, const float *from, float *to, int64_t floats);
