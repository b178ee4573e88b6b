// Convolutions of images with few channels, as a first layer has, and their filters' gradients.
//
// In a padded image, an element of a patch lies at its window's corner plus an offset that all patches share. So both
// are products that read the image in place, and they differ only in which of the two tables gives the rows.
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/gemm/indexed.h"
#include "cpu/gemm/tile.h"
#include "cpu/pooling.h"
#include "cpu/simd.h"

enum { MOST_CHANNELS = 4, MOST_PATCH = 512, MOST_MARGIN = 64 };

// So much of dy stays in the L1 cache while it meets all of a patch.
enum { BAND_FLOATS = 6 << 10, FEWEST_IN_BAND = 32 };

typedef struct {
    const dtf_conv *conv;
    int64_t line, image;   // floats of the padded image
    int64_t pixels, patch; // entries of the two tables
    float *weights;        // HWIO
    float *unpooled, *padded;
    int32_t *corners, *offsets;
} job;

static int64_t padded_length(const dtf_window *w, int axis) {
    return DTF_MAX(w->before[axis] + w->in[axis], (w->out[axis] - 1) * w->stride[axis] + dtf_window_reach(w, axis));
}

static job job_of(const dtf_conv *conv) {
    const dtf_window *w = &conv->window;
    int64_t line = padded_length(w, 1) * w->in_channels;
    return (job){conv, line, padded_length(w, 0) * line, w->out[0] * w->out[1],
                 .patch = w->size[0] * w->size[1] * w->in_channels};
}

// Smaller images never turn this from true to false.
bool dtf_conv_direct_suits(dtf_conv_kind kind, const dtf_window *w) {
    if (dtf_simd == DTF_SIMD_BASELINE || kind == DTF_CONV_INPUT_GRAD || w->groups > 1 ||
        w->in_channels > MOST_CHANNELS || w->size[0] * w->size[1] > MOST_PATCH / DTF_MAX(w->in_channels, 1))
        return false;
    double floats = (double)w->in_channels;
    for (int axis = 0; axis < 2; axis++) {
        if (DTF_MAX(dtf_window_reach(w, axis), DTF_MAX(w->before[axis], w->after[axis])) > MOST_MARGIN)
            return false;
        floats *= (double)w->in[axis] + 2 * MOST_MARGIN;
    }
    return floats <= INT32_MAX;
}

static int64_t whole_lines(int64_t floats) {
    return dtf_ceil_div(floats, DTF_LINE) * DTF_LINE;
}

static int64_t unpooled_floats(const job *j) {
    return j->conv->cells ? whole_lines(j->pixels * j->conv->window.out_channels) : 0;
}

size_t dtf_conv_direct_scratch_bytes(const dtf_conv *conv) {
    job j = job_of(conv);
    return (size_t)(whole_lines(dtf_filter_count(&conv->window)) + unpooled_floats(&j) + j.image) * sizeof(float) +
           (size_t)(j.pixels + j.patch) * sizeof(int32_t);
}

static void fill_tables(const job *j) {
    const dtf_window *w = &j->conv->window;
    int32_t *corner = j->corners, *offset = j->offsets;
    for (int64_t down = 0; down < w->out[0]; down++)
        for (int64_t across = 0; across < w->out[1]; across++)
            *corner++ = (int32_t)(down * w->stride[0] * j->line + across * w->stride[1] * w->in_channels);
    for (int64_t down = 0; down < w->size[0]; down++)
        for (int64_t across = 0; across < w->size[1]; across++)
            for (int64_t in = 0; in < w->in_channels; in++)
                *offset++ = (int32_t)(down * w->dilation[0] * j->line + across * w->dilation[1] * w->in_channels + in);
}

// To `weights`, or a gradient back from there.
static void move_filter(const job *j) {
    const dtf_window *w = &j->conv->window;
    dtf_filter_strides strides = dtf_filter_strides_of(w);
    bool back = j->conv->kind == DTF_CONV_FILTER_GRAD;
    float *own = j->weights;
    for (int64_t term = 0; term < j->patch; term++) {
        float *given = j->conv->filter + term / w->in_channels * strides.cell + term % w->in_channels * strides.in;
        for (int64_t out = 0; out < w->out_channels; out++, own++, given += strides.out)
            *(back ? given : own) = *(back ? own : given);
    }
}

static void pad_image(const job *j, int64_t example) {
    const dtf_window *w = &j->conv->window;
    int64_t floats = w->in[1] * w->in_channels;
    float *to = j->padded + w->before[0] * j->line + w->before[1] * w->in_channels;
    for (int64_t line = 0; line < w->in[0]; line++)
        memcpy(to + line * j->line, j->conv->x + (example * w->in[0] + line) * floats, (size_t)floats * sizeof *to);
}

static void multiply(const dtf_indexed_product *product) {
#if defined(__x86_64__)
    (dtf_simd == DTF_SIMD_AVX512 ? dtf_multiply_indexed_avx512 : dtf_multiply_indexed_avx2)(product);
#else
    (void)product;
#endif
}

static void convolve_image(const job *j, float *y) {
    multiply(&(dtf_indexed_product){j->padded, j->weights, y, j->corners, j->offsets, j->pixels, j->patch,
                                    .columns = j->conv->window.out_channels});
}

static void add_to_weights(const job *j, const float *dy) {
    int64_t channels = j->conv->window.out_channels, most = DTF_MAX(BAND_FLOATS / channels, FEWEST_IN_BAND);
    int64_t band = dtf_ceil_div(j->pixels, dtf_ceil_div(j->pixels, most));
    for (int64_t first = 0; first < j->pixels; first += band)
        multiply(&(dtf_indexed_product){j->padded, dy + first * channels, j->weights, j->offsets, j->corners + first,
                                        j->patch, DTF_MIN(band, j->pixels - first), channels, .adds = true});
}

void dtf_conv_direct(const dtf_conv *conv, float *scratch) {
    job j = job_of(conv);
    j.weights = scratch;
    j.unpooled = j.weights + whole_lines(dtf_filter_count(&conv->window));
    j.padded = j.unpooled + unpooled_floats(&j);
    j.corners = (int32_t *)(j.padded + j.image);
    j.offsets = j.corners + j.pixels;
    fill_tables(&j);
    memset(j.padded, 0, (size_t)j.image * sizeof(float));
    bool forward = conv->kind == DTF_CONV_FORWARD;
    if (forward)
        move_filter(&j);
    else
        memset(j.weights, 0, (size_t)dtf_filter_count(&conv->window) * sizeof(float));
    for (int64_t example = 0; example < conv->window.batch; example++) {
        int64_t at = example * dtf_conv_result_floats(conv);
        pad_image(&j, example);
        if (conv->cells && !forward)
            dtf_max_pool_image_grad(&conv->pool, j.unpooled, conv->y + at, conv->cells + at);
        if (forward)
            convolve_image(&j, conv->cells ? j.unpooled : conv->y + at);
        else
            add_to_weights(&j, conv->cells ? j.unpooled : conv->y + at);
        if (conv->cells && forward)
            dtf_max_pool_image(&conv->pool, j.unpooled, conv->y + at, conv->cells + at);
    }
    if (!forward)
        move_filter(&j);
}
