// The inner loop of conv/direct.c, one for each vector width: a product whose left operand is read through two tables.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Row r of c is the sum over t of a[rows[r] + terms[t]] times row t of b.
typedef struct {
    const float *a, *b;
    float *c;
    const int32_t *rows, *terms;
    int64_t row_count, term_count;
    int64_t columns; // of b and of c, whose rows have no gaps
    bool adds;       // to what c holds
} dtf_indexed_product;

void dtf_multiply_indexed_avx2(const dtf_indexed_product *product);
void dtf_multiply_indexed_avx512(const dtf_indexed_product *product);
