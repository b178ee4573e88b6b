// A convolution as a matrix product: each output pixel has a row that holds the patch of the image under its window.
// The rows are made a block at a time, so that they stay in the cache.
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/gemm/gemm.h"
#include "cpu/simd.h"

enum { BLOCK_FLOATS = 1 << 16, FEWEST_ROWS = 128 };

static int64_t patch_size(const dtf_window *w) {
    return w->size[0] * w->size[1] * w->in_channels;
}

static int64_t pixel_count(const dtf_window *w) {
    return w->batch * w->out[0] * w->out[1];
}

static bool pixels_are_patches(const dtf_window *w) {
    return w->size[0] * w->size[1] == 1 && w->stride[0] * w->stride[1] == 1;
}

static int64_t block_rows(const dtf_window *w) {
    return DTF_MIN(pixel_count(w), DTF_MAX(BLOCK_FLOATS / patch_size(w), FEWEST_ROWS));
}

size_t dtf_conv_gemm_scratch_bytes(const dtf_window *w) {
    size_t bytes;
    if (__builtin_mul_overflow((size_t)block_rows(w), (size_t)patch_size(w) * sizeof(float), &bytes))
        return SIZE_MAX;
    return pixels_are_patches(w) ? 0 : bytes;
}

// Fills a patch from the image, or for the gradient adds it to the image.
DTF_INLINE void move_patch(const dtf_window *w, bool backward, float *image, dtf_window_span rows,
                           dtf_window_span columns, float *patch) {
    int64_t channels = w->in_channels, n = (columns.end - columns.first) * channels;
    if (!backward && (rows.end - rows.first) * n < patch_size(w))
        memset(patch, 0, (size_t)patch_size(w) * sizeof *patch);
    for (int64_t row = rows.first; row < rows.end; row++) {
        float *cells = image + ((rows.origin + row) * w->in[1] + columns.origin + columns.first) * channels;
        float *copy = patch + (row * w->size[1] + columns.first) * channels;
        if (backward) {
            DTF_SIMD_LOOP
            for (int64_t i = 0; i < n; i++)
                cells[i] += copy[i];
        } else {
            memcpy(copy, cells, (size_t)n * sizeof *copy);
        }
    }
}

DTF_VECTORIZED(void, move_patches, (const dtf_conv *conv, int64_t first, int64_t count, float *patches),
               (conv, first, count, patches)) {
    const dtf_window w = conv->window;
    for (int64_t pixel = first, end = first + count; pixel < end;) {
        int64_t line = pixel / w.out[1];
        float *image = conv->x + line / w.out[0] * w.in[0] * w.in[1] * w.in_channels;
        dtf_window_span rows = dtf_window_span_at(&w, 0, line % w.out[0]);
        for (int64_t column = pixel % w.out[1]; column < w.out[1] && pixel < end; column++, pixel++)
            move_patch(&w, conv->kind == DTF_CONV_INPUT_GRAD, image, rows, dtf_window_span_at(&w, 1, column),
                       patches + (pixel - first) * patch_size(&w));
    }
}

static dtf_gemm_args block_product(const dtf_conv *conv, int64_t first, int64_t rows, float *patches) {
    int64_t size = patch_size(&conv->window), out = conv->window.out_channels;
    float *y = conv->y + first * out;
    if (conv->kind == DTF_CONV_FORWARD)
        return (dtf_gemm_args){rows, out, size, patches, conv->filter, y, size, out, out, .beta = 0};
    if (conv->kind == DTF_CONV_INPUT_GRAD)
        return (dtf_gemm_args){rows, size, out, y, conv->filter, patches, out, out, size, .transpose_b = true};
    return (dtf_gemm_args){
        size, out, rows, patches, y, conv->filter, size, out, out, .transpose_a = true, .beta = first ? 1 : 0};
}

dtf_status dtf_conv_gemm(const dtf_conv *conv, float *scratch) {
    const dtf_window *w = &conv->window;
    if (pixels_are_patches(w)) {
        dtf_gemm_args product = block_product(conv, 0, pixel_count(w), conv->x);
        return dtf_gemm((dtf_team){0}, &product);
    }
    bool backward = conv->kind == DTF_CONV_INPUT_GRAD;
    if (backward)
        memset(conv->x, 0, (size_t)(w->batch * w->in[0] * w->in[1] * w->in_channels) * sizeof(float));
    for (int64_t first = 0; first < pixel_count(w); first += block_rows(w)) {
        int64_t rows = DTF_MIN(block_rows(w), pixel_count(w) - first);
        if (!backward)
            move_patches(conv, first, rows, scratch);
        dtf_gemm_args product = block_product(conv, first, rows, scratch);
        DTF_TRY(dtf_gemm((dtf_team){0}, &product));
        if (backward)
            move_patches(conv, first, rows, scratch);
    }
    return DTF_OK;
}
