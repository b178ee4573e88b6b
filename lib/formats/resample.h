// Bilinear resizing whose filter widens as an image shrinks, as Pillow's does. All its arithmetic is exact, so every
// host gets the same bytes.
#pragma once

#include "formats/pixels.h"

// The `length` stored pixels from `begin` on are resized to `scaled`, of which `count` from `first` on are wanted.
typedef struct {
    int begin, length;
    int64_t scaled, first;
    int count;
} dtf_resampled_axis;

// The same pixels, counted from the other end of an axis of `size`.
static inline dtf_resampled_axis dtf_mirror_axis(dtf_resampled_axis axis, int size) {
    axis.begin = size - axis.begin - axis.length;
    axis.first = axis.scaled - axis.first - axis.count;
    return axis;
}

// The stored pixels that count for anything.
dtf_pixel_box dtf_resampled_box(const dtf_resampled_axis *x, const dtf_resampled_axis *y);

// How far a decoder may reduce the image beforehand without showing in the result.
int dtf_harmless_reduction(const dtf_resampled_axis *x, const dtf_resampled_axis *y);

// Strides are in bytes, and may be negative. One channel of the pixels fills all three of a canvas.
typedef struct {
    uint8_t *first;
    ptrdiff_t x_stride, y_stride, channel_stride;
    int channels;
} dtf_canvas;

DTF_MUST_USE dtf_status dtf_resample(const dtf_pixels *pixels, const dtf_resampled_axis *x, const dtf_resampled_axis *y,
                                     const dtf_canvas *canvas, dtf_image_buffer *scratch);
