// BatchNorm outside training and where cuDNN does not apply, and the increments of the moving statistics.
#pragma once

#include "cuda/kernels/body.h"

// An item is a channel of a part: every `parts`th row. It gets the sums of u and of u × x, where u is x or dy. They are
// doubles, since their difference is needed.
typedef struct {
    int64_t count, elements;
    const float *x, *u;
    double *sums;
} dtf_gpu_channel_sums_args;

DTF_GPU_INLINE void dtf_gpu_channel_sums(const dtf_gpu_channel_sums_args *a, int64_t item) {
    double plain = 0, product = 0;
    for (int64_t i = item; i < a->elements; i += a->count) {
        plain += a->u[i];
        product += (double)a->u[i] * a->x[i];
    }
    a->sums[2 * item] = plain;
    a->sums[2 * item + 1] = product;
}

DTF_GPU_INLINE double dtf_gpu_add_parts(const double *sums, int64_t parts, int64_t channels, int64_t channel) {
    double sum = 0;
    for (int64_t part = 0; part < parts; part++)
        sum += sums[2 * (part * channels + channel)];
    return sum;
}

// An item is a channel. The statistics are cuDNN's if `unbiased_variance` is given, come from `sums` if there are
// parts, and are otherwise the moving ones.
typedef struct {
    int64_t count, rows, parts;
    double epsilon, momentum;
    const double *sums;
    const float *unbiased_variance, *moving_mean, *moving_variance;
    float *mean_increment, *variance_increment, *mean, *inverse_stddev;
} dtf_gpu_channel_statistics_args;

DTF_GPU_INLINE void dtf_gpu_channel_statistics(const dtf_gpu_channel_statistics_args *a, int64_t c) {
    double mean = a->moving_mean[c], variance = a->moving_variance[c], mean_gap = 0, variance_gap = 0;
    if (a->unbiased_variance) {
        mean_gap = a->mean[c] - mean;
        variance_gap = a->unbiased_variance[c] - variance;
    } else {
        if (a->parts) {
            const double n = (double)a->rows, sum = dtf_gpu_add_parts(a->sums, a->parts, a->count, c);
            double spread = dtf_gpu_add_parts(a->sums + 1, a->parts, a->count, c) - sum * (sum / n);
            spread = spread < 0 ? 0 : spread;
            mean_gap = sum / n - mean;
            variance_gap = spread / (n > 1 ? n - 1 : 1) - variance;
            mean = sum / n;
            variance = spread / n;
        }
        a->mean[c] = (float)mean;
        a->inverse_stddev[c] = (float)(1 / sqrt(variance + a->epsilon));
    }
    a->mean_increment[c] = (float)((1 - a->momentum) * mean_gap);
    a->variance_increment[c] = (float)((1 - a->momentum) * variance_gap);
}

// An item is a channel.
typedef struct {
    int64_t count, parts;
    const double *sums;
    const float *mean, *inverse_stddev;
    float *d_scale, *d_offset;
} dtf_gpu_channel_gradients_args;

DTF_GPU_INLINE void dtf_gpu_channel_gradients(const dtf_gpu_channel_gradients_args *a, int64_t c) {
    const double plain = dtf_gpu_add_parts(a->sums, a->parts, a->count, c);
    const double product = dtf_gpu_add_parts(a->sums + 1, a->parts, a->count, c);
    a->d_scale[c] = (float)((product - a->mean[c] * plain) * a->inverse_stddev[c]);
    a->d_offset[c] = (float)plain;
}

// An item is an element of y, or if there is a `dy` of dx. `share` is the weight of one row in the statistics.
typedef struct {
    int64_t count, channels;
    double share;
    const float *x, *scale, *mean, *inverse_stddev;
    float *out;
    const float *offset;
    const float *dy, *d_scale, *d_offset;
} dtf_gpu_normalize_args;

DTF_GPU_INLINE void dtf_gpu_normalize(const dtf_gpu_normalize_args *a, int64_t item) {
    const int64_t c = item % a->channels;
    const float centred = a->x[item] - a->mean[c], gain = a->inverse_stddev[c] * a->scale[c];
    if (a->dy)
        a->out[item] =
            gain * (a->dy[item] - (float)a->share * (a->d_offset[c] + centred * a->inverse_stddev[c] * a->d_scale[c]));
    else
        a->out[item] = centred * gain + a->offset[c];
}
