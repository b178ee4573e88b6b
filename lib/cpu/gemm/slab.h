// The inner loops of the product that skips zeros, one set for each vector width.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    DTF_SLAB_DEPTH = 64, // terms of b that are packed at once
    DTF_SLAB_COLUMNS = 128,
    DTF_LISTED_ROWS = 256,
    DTF_LIST_SLACK = 16, // a list is written a vector at a time
};

// Part of a stored matrix.
typedef struct {
    const float *first;
    int64_t stride;
    int rows, floats;
} dtf_patch;

// What is not zero in some rows of a, over one slab's terms, row after row.
typedef struct {
    float values[DTF_LISTED_ROWS * DTF_SLAB_DEPTH + DTF_LIST_SLACK];
    uint8_t terms[DTF_LISTED_ROWS * DTF_SLAB_DEPTH + DTF_LIST_SLACK];
    int ends[DTF_LISTED_ROWS];
    int rows;
} dtf_factors;

// Sums go from slab to slab in `carried`, and from a run's last slab to c.
typedef struct {
    const dtf_factors *a;
    const float *b; // packed: a row of whole vectors for each term
    int columns;
    bool begins_run, ends_run, adds_to_c;
    float *carried, *c;
    int64_t ldc;
    dtf_patch next; // to prefetch, spread over the arithmetic
} dtf_slab;

typedef struct {
    int usual_columns, most_columns;
    double most_nonzero; // the share of a up to which skipping is faster, in a slab of the usual width
    void (*list)(dtf_factors *to, const dtf_patch *a);
    void (*list_transposed)(dtf_factors *to, const dtf_patch *a);
    // Each returns whether all that it packed is finite.
    bool (*pack)(float *to, const dtf_patch *b);
    bool (*pack_transposed)(float *to, const dtf_patch *b);
    void (*multiply)(const dtf_slab *slab);
} dtf_slab_kernels;

extern const dtf_slab_kernels dtf_slab_avx2, dtf_slab_avx512;
