// Histograms whose bins are a power of two wide and aligned at zero. So those of a variable's parts, made on different
// tasks, add up to exactly the histogram of the whole.
#pragma once

#include "ir/tensor.h"

enum { DTF_HISTOGRAM_BINS = 64 };

// Of finite values only. Empty when zeroed.
typedef struct {
    double count, min, max, sum, squares;
    int exponent;                    // a bin is 2^exponent wide
    double bins[DTF_HISTOGRAM_BINS]; // from the one that holds `min`
} dtf_histogram;

// `values` are on the host, and of any dtype but string.
dtf_histogram dtf_histogram_of(dtf_dtype dtype, const void *values, int64_t count);

void dtf_histogram_add(dtf_histogram *sum, const dtf_histogram *part);

// Up to the one that holds `max`.
int dtf_histogram_bin_count(const dtf_histogram *histogram);
double dtf_histogram_upper_edge(const dtf_histogram *histogram, int bin);

// {"min", "max", "sum", "squares", "bins"}. JSON that is no such histogram reads as an empty one.
json_t *dtf_histogram_to_json(const dtf_histogram *histogram);
dtf_histogram dtf_histogram_from_json(const json_t *json);
