// The ops that slide a window over NHWC images, and their gradients:
//
//     Conv2D(x, filter)           Conv2DInputGrad(x, filter, dy)           Conv2DFilterGrad(x, filter, dy)
//     Conv2DTranspose(x, filter)  Conv2DTransposeInputGrad(x, filter, dy)  Conv2DTransposeFilterGrad(x, filter, dy)
//     MaxPool(x)                  MaxPoolGrad(x, dy, cells)
//     AvgPool(x)                  AvgPoolGrad(x, dy)
//     PooledConv2D(x, filter)     PooledConv2DFilterGrad(x, filter, dy, cells)
//
// `cells` is MaxPool's hidden int32 output: which cell of each window, row by row with padding, is its first maximum.
#pragma once

#include "ir/tensor.h"

// An odd cell of padding goes after the images with SAME, and before them with SAME_LOWER.
typedef enum { DTF_PADDING_VALID, DTF_PADDING_SAME, DTF_PADDING_SAME_LOWER } dtf_padding;

// I is the input channels of one group.
typedef enum { DTF_FILTER_HWIO, DTF_FILTER_OIHW } dtf_filter_layout;

// Once the node is built, every list has two values and `groups` is at least 1, whatever the op.
typedef struct {
    dtf_ints ksize, strides;
    dtf_padding padding;
    dtf_ints dilations, output_padding;
    json_t *paddings;
    int64_t before[2], after[2]; // from `paddings`; all 0 unless `padding` is VALID
    int64_t groups;
    dtf_filter_layout filter_layout;
    bool ceil_mode, count_padding;
} dtf_window_params;

// A Conv2D and a MaxPool of it as one node, which has the pool's outputs. Only transform/fuse_pools.c makes it.
typedef struct {
    dtf_window_params conv;
    json_t *pool; // the MaxPool's attributes
    dtf_window_params pooling;
} dtf_pooled_conv_params;

// Arrays are [height, width], and the channels are those of all groups. It is compared as bytes, so it has no gaps.
typedef struct {
    int64_t batch, in_channels, out_channels;
    int64_t in[2], out[2], size[2], stride[2], dilation[2];
    // Cells of padding. With ceil_mode the last window may reach past them. Of a transposed convolution `after` may be
    // negative, where the images go on beyond all windows.
    int64_t before[2], after[2];
    int64_t groups;
    int64_t filter_layout; // a dtf_filter_layout
    int64_t count_padding;
} dtf_window;

// For shapes that inference has accepted. `filter` is NULL for pooling.
dtf_window dtf_window_of(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter);

// The convolution whose transpose a Conv2DTranspose is: `x` is its output.
dtf_window dtf_window_of_transposed(const dtf_window_params *params, const dtf_shape *x, const dtf_shape *filter);

// Whether the images or the result have no elements.
static inline bool dtf_window_is_empty(const dtf_window *w) {
    return !w->batch || !w->in_channels || !w->out_channels || !w->in[0] || !w->in[1] || !w->out[0] || !w->out[1];
}

// The filter's shape as if it were HWIO.
dtf_shape dtf_filter_as_hwio(const dtf_window_params *params, const dtf_shape *filter);

// Elements from one to the next: of the window's cells, row by row; of a group's input channels; of output channels.
typedef struct {
    int64_t cell, in, out;
} dtf_filter_strides;

static inline dtf_filter_strides dtf_filter_strides_of(const dtf_window *window) {
    int64_t cells = window->size[0] * window->size[1], ins = window->in_channels / window->groups;
    dtf_filter_strides hwio = {ins * window->out_channels, window->out_channels, 1}, oihw = {1, cells, ins * cells};
    return window->filter_layout == DTF_FILTER_OIHW ? oihw : hwio;
}

static inline int64_t dtf_filter_count(const dtf_window *window) {
    return window->size[0] * window->size[1] * (window->in_channels / window->groups) * window->out_channels;
}

// The image's cells from a window's first to its last.
static inline int64_t dtf_window_reach(const dtf_window *window, int axis) {
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

// The part of one window that is not padding, along one axis. If there is none, `first` and `end` are both 0.
typedef struct {
    int64_t origin;     // the image's cell under the window's cell 0; negative in the padding
    int64_t first, end; // cells of the window
} dtf_window_span;

static inline dtf_window_span dtf_window_span_at(const dtf_window *window, int axis, int64_t out_cell) {
    int64_t origin = out_cell * window->stride[axis] - window->before[axis], dilation = window->dilation[axis];
    dtf_window_span span = {origin, origin < 0 ? -origin : 0, window->in[axis] - origin};
    if (dilation > 1) {
        span.first = (span.first + dilation - 1) / dilation;
        span.end = (span.end + dilation - 1) / dilation;
    }
    if (span.end > window->size[axis])
        span.end = window->size[axis];
    if (span.end <= span.first)
        span.first = span.end = 0;
    return span;
}
