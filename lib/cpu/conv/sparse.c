// A convolution's gradients from the nonzero elements of dy alone. Behind a Relu and a MaxPool those are few.
//
// In a padded image, one row of a pixel's window is contiguous. So an element of dy scales the rows of its pixel's
// window into its channel's filter, or the rows of that filter into the window.
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/gemm/row_sums.h"
#include "cpu/gemm/sparse.h"
#include "cpu/simd.h"

// Below these, listing costs more than the zeros save.
enum { NARROWEST_ROW = 32, SMALLEST_PATCH = 128, FEWEST_PIXELS = 64 };

// The pixels that are listed at once, a band, have about this many floats of the images under them.
enum { BAND_FLOATS = 8 << 10, FEWEST_IN_BAND = 128, MOST_IN_BAND = 512 };

typedef struct {
    int64_t height, line, image; // of a padded image; the last two in floats
    int64_t pixels;              // of dy, in an image
    int64_t images;              // that are padded at once
    int64_t row, channel;        // floats in a row of the window, rounded up; and in an output channel's rows
    int64_t band;
} layout;

typedef struct {
    const dtf_conv *conv;
    layout sizes;
    float *padded, *by_channel; // the images and the filter, or their gradients
    int32_t *corners;           // of the band's windows, in `padded`
    dtf_row_sums list;
} job;

static int64_t whole_units(int64_t floats) {
    return dtf_ceil_div(floats, DTF_ROW_SUM_UNIT) * DTF_ROW_SUM_UNIT;
}

static int64_t padded_length(const dtf_window *w, int axis) {
    return DTF_MAX(w->before[axis] + w->in[axis], (w->out[axis] - 1) * w->stride[axis] + w->size[axis]);
}

static layout layout_of(const dtf_window *w) {
    layout sizes = {.height = padded_length(w, 0),
                    .line = padded_length(w, 1) * w->in_channels,
                    .pixels = w->out[0] * w->out[1],
                    .row = whole_units(w->size[1] * w->in_channels)};
    sizes.image = sizes.height * sizes.line;
    sizes.channel = w->size[0] * sizes.row;
    sizes.band = DTF_MIN(DTF_MAX(BAND_FLOATS / w->in_channels, FEWEST_IN_BAND), MOST_IN_BAND);
    sizes.images = DTF_MIN(DTF_MAX(sizes.band / sizes.pixels, 1), w->batch);
    return sizes;
}

// A rounded row reaches past the last window.
static int64_t padded_floats(const layout *sizes) {
    return whole_units(sizes->images * sizes->image + DTF_ROW_SUM_UNIT);
}

size_t dtf_conv_sparse_scratch_bytes(dtf_conv_kind kind, const dtf_window *w) {
    int64_t row = w->size[1] * w->in_channels;
    if (w->groups > 1 || w->dilation[0] > 1 || w->dilation[1] > 1)
        return 0;
    if (dtf_simd == DTF_SIMD_BASELINE || kind == DTF_CONV_FORWARD || row < NARROWEST_ROW ||
        w->size[0] * row < SMALLEST_PATCH || w->batch * w->out[0] * w->out[1] < FEWEST_PIXELS)
        return 0;
    double image = (double)padded_length(w, 0) * (double)padded_length(w, 1) * (double)w->in_channels;
    if (image > INT32_MAX)
        return 0;
    layout sizes = layout_of(w);
    int64_t filter = w->out_channels * sizes.channel, terms = w->out_channels * (sizes.band | 1);
    if (DTF_MAX(padded_floats(&sizes), DTF_MAX(filter, terms)) > INT32_MAX)
        return 0;
    return (size_t)(padded_floats(&sizes) + filter) * sizeof(float) + (size_t)terms * sizeof(dtf_row_term) +
           (size_t)DTF_MAX(sizes.band, w->out_channels) * sizeof(dtf_row_sum) + (size_t)sizes.band * sizeof(int32_t);
}

static job job_of(const dtf_conv *conv, float *scratch) {
    int64_t channels = conv->window.out_channels;
    job j = {conv, layout_of(&conv->window), .padded = scratch};
    j.by_channel = j.padded + padded_floats(&j.sizes);
    j.list.terms = (dtf_row_term *)(j.by_channel + channels * j.sizes.channel);
    j.list.sums = (dtf_row_sum *)(j.list.terms + channels * (j.sizes.band | 1));
    j.corners = (int32_t *)(j.list.sums + DTF_MAX(j.sizes.band, channels));
    return j;
}

DTF_VECTORIZED(bool, all_finite, (const float *values, int64_t count), (values, count)) {
    int found = 0;
#pragma omp simd reduction(| : found)
    for (int64_t i = 0; i < count; i++)
        found |= values[i] * 0 != 0;
    return !found;
}

// Skipping breaks even at 0.4 or more. For a window of one cell it does at 0.3 with AVX2, and at 0.25 with AVX-512.
static double most_nonzero(const dtf_window *w) {
    return dtf_simd == DTF_SIMD_AVX512 && w->size[0] * w->size[1] == 1 ? 0.2 : 0.3;
}

bool dtf_conv_sparse_pays(const dtf_conv *conv) {
    const dtf_window *w = &conv->window;
    int64_t pixels = w->batch * w->out[0] * w->out[1];
    if (!dtf_conv_sparse_scratch_bytes(conv->kind, w) ||
        dtf_nonzero_share(conv->y, pixels, w->out_channels, w->out_channels) > most_nonzero(w))
        return false;
    // Zero times an infinity or a NaN is not zero.
    if (conv->kind == DTF_CONV_FILTER_GRAD)
        return all_finite(conv->x, w->batch * w->in[0] * w->in[1] * w->in_channels);
    return all_finite(conv->y, pixels * w->out_channels) && all_finite(conv->filter, dtf_filter_count(w));
}

static void move_oihw_filter(const job *j) {
    const dtf_window *w = &j->conv->window;
    int64_t cells = w->size[0] * w->size[1], ins = w->in_channels;
    bool back = j->conv->kind == DTF_CONV_FILTER_GRAD;
    for (int64_t channel = 0; channel < w->out_channels; channel++) {
        for (int64_t down = 0; down < w->size[0]; down++) {
            float *own = j->by_channel + channel * j->sizes.channel + down * j->sizes.row;
            float *given = j->conv->filter + channel * ins * cells + down * w->size[1];
            for (int64_t across = 0; across < w->size[1]; across++, own += ins, given++) {
                for (int64_t i = 0; back && i < ins; i++)
                    given[i * cells] = own[i];
                for (int64_t i = 0; !back && i < ins; i++)
                    own[i] = given[i * cells];
            }
        }
    }
}

// A strip at a time, for the cache's sake.
static void move_hwio_filter(const job *j) {
    const dtf_window *w = &j->conv->window;
    int64_t row = w->size[1] * w->in_channels, channels = w->out_channels;
    bool back = j->conv->kind == DTF_CONV_FILTER_GRAD;
    for (int64_t down = 0; down < w->size[0]; down++) {
        for (int64_t strip = 0; strip < row; strip += DTF_LANES) {
            int64_t count = DTF_MIN(row - strip, DTF_LANES);
            for (int64_t channel = 0; channel < channels; channel++) {
                float *own = j->by_channel + channel * j->sizes.channel + down * j->sizes.row + strip;
                float *given = j->conv->filter + (down * row + strip) * channels + channel;
                for (int64_t i = 0; back && i < count; i++)
                    given[i * channels] = own[i];
                for (int64_t i = 0; !back && i < count; i++)
                    own[i] = given[i * channels];
            }
        }
    }
}

// To `by_channel`, or a gradient back from it.
static void move_filter(const job *j) {
    (j->conv->window.filter_layout == DTF_FILTER_OIHW ? move_oihw_filter : move_hwio_filter)(j);
}

// To `padded`, or a gradient back from it.
static void move_images(const job *j, int64_t first, int64_t count) {
    const dtf_window *w = &j->conv->window;
    int64_t floats = w->in[1] * w->in_channels;
    bool back = j->conv->kind == DTF_CONV_INPUT_GRAD;
    for (int64_t image = 0; image < count; image++) {
        float *own = j->padded + image * j->sizes.image + w->before[0] * j->sizes.line + w->before[1] * w->in_channels;
        float *given = j->conv->x + (first + image) * w->in[0] * floats;
        for (int64_t line = 0; line < w->in[0]; line++, own += j->sizes.line, given += floats)
            memcpy(back ? given : own, back ? own : given, (size_t)floats * sizeof(float));
    }
}

static void find_corners(const job *j, int64_t first, int64_t count) {
    const dtf_window *w = &j->conv->window;
    for (int64_t i = 0; i < count;) {
        int64_t line = (first + i) / w->out[1];
        int64_t start = line / w->out[0] * j->sizes.image + line % w->out[0] * w->stride[0] * j->sizes.line;
        for (int64_t column = (first + i) % w->out[1]; column < w->out[1] && i < count; column++)
            j->corners[i++] = (int32_t)(start + column * w->stride[1] * w->in_channels);
    }
}

// Those of a pixel's channels from `first` on.
static uint64_t nonzero_bits(const float *dy, int64_t first, int64_t channels) {
#if defined(__x86_64__)
    return (dtf_simd == DTF_SIMD_AVX512 ? dtf_nonzero_bits_avx512
                                        : dtf_nonzero_bits_avx2)(dy + first, (int)DTF_MIN(channels - first, 64));
#else
    return (void)dy, (void)first, (void)channels, 0;
#endif
}

static void list_by_pixel(job *j, const float *dy, int64_t pixels) {
    const int64_t channels = j->conv->window.out_channels, step = j->sizes.channel;
    dtf_row_term *terms = j->list.terms;
    int32_t end = 0, count = 0;
    for (int64_t pixel = 0; pixel < pixels; pixel++, dy += channels) {
        int32_t first = end;
        for (int64_t word = 0; word < channels; word += 64) {
            for (uint64_t bits = nonzero_bits(dy, word, channels); bits; bits &= bits - 1) {
                int64_t channel = word + __builtin_ctzll(bits);
                terms[end++] = (dtf_row_term){dy[channel], (int32_t)(channel * step)};
            }
        }
        j->list.sums[count] = (dtf_row_sum){j->corners[pixel], first, end};
        count += end > first;
    }
    j->list.count = count;
}

// Each channel has room for all the pixels, and an odd amount, so that their terms fall in different sets of the cache.
static void list_by_channel(job *j, const float *dy, int64_t pixels) {
    const int64_t channels = j->conv->window.out_channels;
    const dtf_row_sums list = j->list;
    for (int64_t channel = 0; channel < channels; channel++) {
        int32_t first = (int32_t)(channel * (pixels | 1));
        list.sums[channel] = (dtf_row_sum){(int32_t)(channel * j->sizes.channel), first, first};
    }
    for (int64_t pixel = 0; pixel < pixels; pixel++, dy += channels) {
        const int32_t corner = j->corners[pixel];
        for (int64_t word = 0; word < channels; word += 64) {
            for (uint64_t bits = nonzero_bits(dy, word, channels); bits; bits &= bits - 1) {
                int64_t channel = word + __builtin_ctzll(bits);
                list.terms[list.sums[channel].end++] = (dtf_row_term){dy[channel], corner};
            }
        }
    }
    j->list.count = 0;
    for (int64_t channel = 0; channel < channels; channel++)
        if (list.sums[channel].end > list.sums[channel].first)
            list.sums[j->list.count++] = list.sums[channel];
}

static void add_row_sums(const job *j, const float *from, float *to) {
#if defined(__x86_64__)
    (dtf_simd == DTF_SIMD_AVX512 ? dtf_add_row_sums_avx512 : dtf_add_row_sums_avx2)(&j->list, from, to, j->sizes.row);
#else
    (void)j, (void)from, (void)to;
#endif
}

// `dy` is that of the images in `padded`.
static void add_images(job *j, const float *dy, int64_t pixels) {
    const dtf_window *w = &j->conv->window;
    bool to_filter = j->conv->kind == DTF_CONV_FILTER_GRAD;
    int64_t step = dtf_ceil_div(pixels, dtf_ceil_div(pixels, j->sizes.band));
    for (int64_t first = 0; first < pixels; first += step) {
        int64_t count = DTF_MIN(step, pixels - first);
        find_corners(j, first, count);
        (to_filter ? list_by_channel : list_by_pixel)(j, dy + first * w->out_channels, count);
        for (int64_t down = 0; down < w->size[0]; down++) {
            float *of_images = j->padded + down * j->sizes.line, *of_filter = j->by_channel + down * j->sizes.row;
            add_row_sums(j, to_filter ? of_images : of_filter, to_filter ? of_filter : of_images);
        }
    }
}

void dtf_conv_sparse(const dtf_conv *conv, float *scratch) {
    const dtf_window *w = &conv->window;
    job j = job_of(conv, scratch);
    bool to_filter = conv->kind == DTF_CONV_FILTER_GRAD;
    size_t padded_bytes = (size_t)padded_floats(&j.sizes) * sizeof(float);
    memset(j.by_channel, 0, (size_t)(w->out_channels * j.sizes.channel) * sizeof(float));
    if (to_filter)
        memset(j.padded, 0, padded_bytes);
    else
        move_filter(&j);
    for (int64_t first = 0; first < w->batch; first += j.sizes.images) {
        int64_t count = DTF_MIN(j.sizes.images, w->batch - first);
        if (to_filter)
            move_images(&j, first, count);
        else
            memset(j.padded, 0, padded_bytes);
        add_images(&j, conv->y + first * j.sizes.pixels * w->out_channels, count * j.sizes.pixels);
        if (!to_filter)
            move_images(&j, first, count);
    }
    if (to_filter)
        move_filter(&j);
}
