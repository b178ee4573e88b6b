#include "board/histogram.h"

#include <float.h>
#include <math.h>

#include "base/memory.h"

enum { FINEST_EXPONENT = FLT_MIN_EXP - FLT_MANT_DIG };

static double value_at(dtf_dtype dtype, const void *values, int64_t index) {
    switch (dtype) {
    case DTF_FLOAT32:
        return ((const float *)values)[index];
    case DTF_INT32:
        return ((const int32_t *)values)[index];
    case DTF_INT64:
        return (double)((const int64_t *)values)[index];
    default:
        return ((const uint8_t *)values)[index];
    }
}

static double bin_number(double value, int exponent) {
    return floor(ldexp(value, -exponent));
}

// The narrowest bins that span the range. A wider range never gets narrower ones, which is what lets parts add up.
static int exponent_for(double min, double max) {
    double largest = fmax(fabs(min), fabs(max));
    int exponent = largest > 0 ? DTF_MAX(ilogb(largest) - FLT_MANT_DIG, FINEST_EXPONENT) : FINEST_EXPONENT;
    while (bin_number(max, exponent) - bin_number(min, exponent) >= DTF_HISTOGRAM_BINS)
        exponent++;
    return exponent;
}

static double first_bin(const dtf_histogram *histogram) {
    return bin_number(histogram->min, histogram->exponent);
}

dtf_histogram dtf_histogram_of(dtf_dtype dtype, const void *values, int64_t count) {
    dtf_histogram result = {.min = INFINITY, .max = -INFINITY};
    for (int64_t i = 0; i < count; i++) {
        double value = value_at(dtype, values, i);
        if (!isfinite(value))
            continue;
        result.count++;
        result.min = DTF_MIN(result.min, value);
        result.max = DTF_MAX(result.max, value);
        result.sum += value;
        result.squares += value * value;
    }
    if (result.count == 0)
        return (dtf_histogram){0};
    result.exponent = exponent_for(result.min, result.max);
    double scale = ldexp(1, -result.exponent), first = first_bin(&result);
    for (int64_t i = 0; i < count; i++) {
        double value = value_at(dtype, values, i);
        if (isfinite(value))
            result.bins[(int)(floor(value * scale) - first)]++;
    }
    return result;
}

int dtf_histogram_bin_count(const dtf_histogram *histogram) {
    return histogram->count > 0 ? (int)(bin_number(histogram->max, histogram->exponent) - first_bin(histogram)) + 1 : 0;
}

double dtf_histogram_upper_edge(const dtf_histogram *histogram, int bin) {
    return ldexp(first_bin(histogram) + bin + 1, histogram->exponent);
}

static void pour(const dtf_histogram *part, dtf_histogram *whole) {
    for (int bin = 0; bin < dtf_histogram_bin_count(part); bin++) {
        double lower_edge = dtf_histogram_upper_edge(part, bin - 1);
        whole->bins[(int)(bin_number(lower_edge, whole->exponent) - first_bin(whole))] += part->bins[bin];
    }
}

void dtf_histogram_add(dtf_histogram *sum, const dtf_histogram *part) {
    if (sum->count == 0 || part->count == 0) {
        *sum = sum->count == 0 ? *part : *sum;
        return;
    }
    dtf_histogram whole = {.count = sum->count + part->count,
                           .min = fmin(sum->min, part->min),
                           .max = fmax(sum->max, part->max),
                           .sum = sum->sum + part->sum,
                           .squares = sum->squares + part->squares};
    whole.exponent = exponent_for(whole.min, whole.max);
    pour(sum, &whole);
    pour(part, &whole);
    *sum = whole;
}

json_t *dtf_histogram_to_json(const dtf_histogram *histogram) {
    json_t *bins = json_array();
    for (int bin = 0; bin < dtf_histogram_bin_count(histogram); bin++)
        json_array_append_new(bins, json_integer((json_int_t)histogram->bins[bin]));
    return json_pack("{s:f, s:f, s:f, s:f, s:o}", "min", histogram->min, "max", histogram->max, "sum", histogram->sum,
                     "squares", histogram->squares, "bins", bins);
}

dtf_histogram dtf_histogram_from_json(const json_t *json) {
    const json_t *bins = json_object_get(json, "bins");
    dtf_histogram result = {.min = json_number_value(json_object_get(json, "min")),
                            .max = json_number_value(json_object_get(json, "max")),
                            .sum = json_number_value(json_object_get(json, "sum")),
                            .squares = json_number_value(json_object_get(json, "squares"))};
    if (!(-FLT_MAX <= result.min && result.min <= result.max && result.max <= FLT_MAX))
        return (dtf_histogram){0};
    result.exponent = exponent_for(result.min, result.max);
    for (size_t bin = 0; bin < DTF_HISTOGRAM_BINS; bin++) {
        result.bins[bin] = fmax((double)json_integer_value(json_array_get(bins, bin)), 0);
        result.count += result.bins[bin];
    }
    return (size_t)dtf_histogram_bin_count(&result) == json_array_size(bins) ? result : (dtf_histogram){0};
}
