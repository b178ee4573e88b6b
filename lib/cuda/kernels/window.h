// Pooling, the changes of layout around cuDNN's convolutions, and plain convolutions for what cuDNN refuses.
//
// An item is an element of the tensor that is written. A gradient gathers its terms, so it needs no atomic sums.
#pragma once

#include "cuda/kernels/body.h"
#include "ops/window.h"

typedef struct {
    int64_t example, at[2], channel;
} dtf_gpu_pixel;

DTF_GPU_INLINE dtf_gpu_pixel dtf_gpu_pixel_of(int64_t item, const int64_t *sides, int64_t channels) {
    const int64_t cell = item / channels, row = cell / sides[1], example = row / sides[0];
    const dtf_gpu_pixel pixel = {example, {row - example * sides[0], cell - row * sides[1]}, item - cell * channels};
    return pixel;
}

DTF_GPU_INLINE int64_t dtf_gpu_pixel_start(const int64_t *sides, int64_t channels, int64_t example, int64_t row,
                                           int64_t column) {
    return ((example * sides[0] + row) * sides[1] + column) * channels;
}

// Copies images into bigger or smaller ones, in which their top left corner comes to lie at `corner`. What is new is 0.
typedef struct {
    int64_t count, channels, from_sides[2], to_sides[2], corner[2];
    const float *from;
    float *to;
} dtf_gpu_reframe_args;

DTF_GPU_INLINE void dtf_gpu_reframe(const dtf_gpu_reframe_args *a, int64_t item) {
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, a->to_sides, a->channels);
    const int64_t row = p.at[0] - a->corner[0], column = p.at[1] - a->corner[1];
    const bool inside = row >= 0 && row < a->from_sides[0] && column >= 0 && column < a->from_sides[1];
    a->to[item] =
        inside ? a->from[dtf_gpu_pixel_start(a->from_sides, a->channels, p.example, row, column) + p.channel] : 0;
}

// To OHWI or back, which transposes matrices that have `rows` rows: one for HWIO, and one an output channel for OIHW.
typedef struct {
    int64_t count, rows, columns;
    const float *from;
    float *to;
} dtf_gpu_turn_filter_args;

DTF_GPU_INLINE void dtf_gpu_turn_filter(const dtf_gpu_turn_filter_args *a, int64_t item) {
    const int64_t line = item / a->rows, matrix = line / a->columns;
    a->to[item] = a->from[(matrix * a->rows + item - line * a->rows) * a->columns + line - matrix * a->columns];
}

// In a gradient, the tensor that is written and `y` hold gradients.
typedef struct {
    int64_t count;
    dtf_window window;
    float *x, *y;
    float *filter; // convolutions
    dtf_filter_strides strides;
    int32_t *cells; // MaxPool; NULL for AvgPool
} dtf_gpu_window_args, dtf_gpu_pool_args, dtf_gpu_pool_grad_args, dtf_gpu_convolve_args, dtf_gpu_convolve_input_args,
    dtf_gpu_convolve_filter_args;

typedef struct {
    int64_t first, end;
} dtf_gpu_range;

// The image's cell under a cell of a window. It may lie in the padding.
DTF_GPU_INLINE int64_t dtf_gpu_cell_under(const dtf_window *w, int axis, int64_t out, int64_t cell) {
    return out * w->stride[axis] - w->before[axis] + cell * w->dilation[axis];
}

// Rounds up, unless `cells` is negative. It spares the usual window a division.
DTF_GPU_INLINE int64_t dtf_gpu_undilated(const dtf_window *w, int axis, int64_t cells) {
    return w->dilation[axis] == 1 ? cells : (cells + w->dilation[axis] - 1) / w->dilation[axis];
}

// The cells of a window that lie over the image, as in dtf_window_span_at.
DTF_GPU_INLINE dtf_gpu_range dtf_gpu_cells_inside(const dtf_window *w, int axis, int64_t out) {
    const int64_t origin = dtf_gpu_cell_under(w, axis, out, 0),
                  first = origin < 0 ? dtf_gpu_undilated(w, axis, -origin) : 0;
    const int64_t end = dtf_gpu_min(dtf_gpu_undilated(w, axis, w->in[axis] - origin), w->size[axis]);
    const dtf_gpu_range range = {first < end ? first : 0, first < end ? end : 0};
    return range;
}

// The windows that reach over a cell of the image.
DTF_GPU_INLINE dtf_gpu_range dtf_gpu_windows_over(const dtf_window *w, int axis, int64_t in) {
    const int64_t padded = in + w->before[axis], behind = padded - (w->size[axis] - 1) * w->dilation[axis] - 1;
    const dtf_gpu_range range = {behind < 0 ? 0 : behind / w->stride[axis] + 1,
                                 dtf_gpu_min(padded / w->stride[axis] + 1, w->out[axis])};
    return range;
}

// The cell of one such window that lies over the image's, or -1 if that falls into a gap of its dilation.
DTF_GPU_INLINE int64_t dtf_gpu_cell_over(const dtf_window *w, int axis, int64_t out, int64_t in) {
    const int64_t cell = dtf_gpu_undilated(w, axis, in - dtf_gpu_cell_under(w, axis, out, 0));
    return dtf_gpu_cell_under(w, axis, out, cell) == in ? cell : -1;
}

// The cells along one axis that an average is over.
DTF_GPU_INLINE int64_t dtf_gpu_counted_cells(const dtf_window *w, int axis, int64_t out) {
    const dtf_gpu_range inside = dtf_gpu_cells_inside(w, axis, out);
    const int64_t padded = w->in[axis] + w->after[axis] - dtf_gpu_cell_under(w, axis, out, 0);
    return w->count_padding ? dtf_gpu_min(w->size[axis], padded) : inside.end - inside.first;
}

DTF_GPU_INLINE float dtf_gpu_window_area(const dtf_window *w, int64_t out_row, int64_t out_column) {
    return (float)(dtf_gpu_counted_cells(w, 0, out_row) * dtf_gpu_counted_cells(w, 1, out_column));
}

// The first channel of x under a cell of the window at `out`.
DTF_GPU_INLINE const float *dtf_gpu_pixel_under(const dtf_gpu_window_args *a, const dtf_gpu_pixel *out, int64_t down,
                                                int64_t across) {
    const dtf_window *w = &a->window;
    return a->x + dtf_gpu_pixel_start(w->in, w->in_channels, out->example, dtf_gpu_cell_under(w, 0, out->at[0], down),
                                      dtf_gpu_cell_under(w, 1, out->at[1], across));
}

DTF_GPU_INLINE void dtf_gpu_pool(const dtf_gpu_pool_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->out, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_cells_inside(w, 0, p.at[0]), columns = dtf_gpu_cells_inside(w, 1, p.at[1]);
    float sum = 0, most = -INFINITY;
    int64_t most_cell = rows.first * w->size[1] + columns.first;
    for (int64_t down = rows.first; down < rows.end; down++) {
        for (int64_t across = columns.first; across < columns.end; across++) {
            const float seen = dtf_gpu_pixel_under(a, &p, down, across)[p.channel];
            sum += seen;
            if (seen > most || seen != seen) {
                most = seen;
                most_cell = down * w->size[1] + across;
            }
        }
    }
    a->y[item] = a->cells ? most : sum / dtf_gpu_window_area(w, p.at[0], p.at[1]);
    if (a->cells)
        a->cells[item] = (int32_t)most_cell;
}

DTF_GPU_INLINE void dtf_gpu_pool_grad(const dtf_gpu_pool_grad_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->in, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_windows_over(w, 0, p.at[0]), columns = dtf_gpu_windows_over(w, 1, p.at[1]);
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t down = dtf_gpu_cell_over(w, 0, row, p.at[0]);
        for (int64_t column = columns.first; down >= 0 && column < columns.end; column++) {
            const int64_t across = dtf_gpu_cell_over(w, 1, column, p.at[1]);
            const int64_t at = dtf_gpu_pixel_start(w->out, w->in_channels, p.example, row, column) + p.channel;
            if (!a->cells)
                sum += a->y[at] / dtf_gpu_window_area(w, row, column);
            else if (across >= 0 && a->cells[at] == down * w->size[1] + across)
                sum += a->y[at];
        }
    }
    a->x[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_convolve(const dtf_gpu_convolve_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->out, w->out_channels);
    const dtf_gpu_range rows = dtf_gpu_cells_inside(w, 0, p.at[0]), columns = dtf_gpu_cells_inside(w, 1, p.at[1]);
    const int64_t ins = w->in_channels / w->groups, group = p.channel / (w->out_channels / w->groups);
    float sum = 0;
    for (int64_t down = rows.first; down < rows.end; down++) {
        for (int64_t across = columns.first; across < columns.end; across++) {
            const float *x = dtf_gpu_pixel_under(a, &p, down, across) + group * ins;
            const float *weights =
                a->filter + (down * w->size[1] + across) * a->strides.cell + p.channel * a->strides.out;
            for (int64_t in = 0; in < ins; in++)
                sum += x[in] * weights[in * a->strides.in];
        }
    }
    a->y[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_convolve_input(const dtf_gpu_convolve_input_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->in, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_windows_over(w, 0, p.at[0]), columns = dtf_gpu_windows_over(w, 1, p.at[1]);
    const int64_t ins = w->in_channels / w->groups, outs = w->out_channels / w->groups, group = p.channel / ins;
    const float *filter = a->filter + (p.channel - group * ins) * a->strides.in;
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        const int64_t down = dtf_gpu_cell_over(w, 0, row, p.at[0]);
        for (int64_t column = columns.first; down >= 0 && column < columns.end; column++) {
            const int64_t across = dtf_gpu_cell_over(w, 1, column, p.at[1]);
            const float *dy = a->y + dtf_gpu_pixel_start(w->out, w->out_channels, p.example, row, column);
            for (int64_t out = group * outs; across >= 0 && out < (group + 1) * outs; out++)
                sum += dy[out] * filter[(down * w->size[1] + across) * a->strides.cell + out * a->strides.out];
        }
    }
    a->x[item] = sum;
}

// Items go through the filter in HWIO's order, whatever its layout, so that neighbouring threads read neighbours in dy.
DTF_GPU_INLINE void dtf_gpu_convolve_filter(const dtf_gpu_convolve_filter_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const int64_t ins = w->in_channels / w->groups, channel = item % w->out_channels;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item / w->out_channels, w->size, ins);
    const int64_t in = channel / (w->out_channels / w->groups) * ins + p.channel;
    double sum = 0;
    for (int64_t at = channel; at < w->batch * w->out[0] * w->out[1] * w->out_channels; at += w->out_channels) {
        const dtf_gpu_pixel out = dtf_gpu_pixel_of(at, w->out, w->out_channels);
        const int64_t row = dtf_gpu_cell_under(w, 0, out.at[0], p.at[0]);
        const int64_t column = dtf_gpu_cell_under(w, 1, out.at[1], p.at[1]);
        if (row >= 0 && row < w->in[0] && column >= 0 && column < w->in[1])
            sum += a->y[at] * a->x[dtf_gpu_pixel_start(w->in, w->in_channels, out.example, row, column) + in];
    }
    const int64_t cell = p.at[0] * w->size[1] + p.at[1];
    a->filter[cell * a->strides.cell + p.channel * a->strides.in + channel * a->strides.out] = (float)sum;
}
