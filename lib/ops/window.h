// The ops that slide a window over NHWC images, and their gradients:
//
//     Conv2D(x, filter)     Conv2DInputGrad(x, filter, dy)     Conv2DFilterGrad(x, filter, dy)
//     MaxPool(x)            MaxPoolGrad(x, dy, cells)
//     AvgPool(x)            AvgPoolGrad(x, dy)
//
// `cells` is MaxPool's hidden int32 output: which cell of each window, row by row with padding, is its first maximum.
#pragma once

#include "ir/tensor.h"

typedef enum { DTF_PADDING_VALID, DTF_PADDING_SAME } dtf_padding;

// Both lists have two values once the node is built; `ksize` is for pooling.
typedef struct {
    dtf_ints ksize, strides;
    dtf_padding padding;
} dtf_window_params;

// Arrays are [height, width].
typedef struct {
    int64_t batch, in_channels, out_channels;
    int64_t in[2], out[2], size[2], stride[2];
    int64_t before[2], after[2]; // cells of padding
} dtf_window;

// For shapes that inference has accepted. `filter` is NULL for pooling.
dtf_window dtf_window_of(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter);

// The part of one window that is not padding, along one axis.
typedef struct {
    int64_t origin;     // the image's cell under the window's cell 0; negative in the padding
    int64_t first, end; // cells of the window
} dtf_window_span;

static inline dtf_window_span dtf_window_span_at(const dtf_window *window, int axis, int64_t out_cell) {
    int64_t origin = out_cell * window->stride[axis] - window->before[axis], room = window->in[axis] - origin;
    dtf_window_span span = {origin, origin < 0 ? -origin : 0, room < window->size[axis] ? room : window->size[axis]};
    return span;
}
