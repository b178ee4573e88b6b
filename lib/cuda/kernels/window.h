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

// Copies images into bigger or smaller ones with the same top left corner. What is new is 0.
typedef struct {
    int64_t count, channels, from_sides[2], to_sides[2];
    const float *from;
    float *to;
} dtf_gpu_reframe_args;

DTF_GPU_INLINE void dtf_gpu_reframe(const dtf_gpu_reframe_args *a, int64_t item) {
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, a->to_sides, a->channels);
    const int64_t from = dtf_gpu_pixel_start(a->from_sides, a->channels, p.example, p.at[0], p.at[1]) + p.channel;
    a->to[item] = p.at[0] < a->from_sides[0] && p.at[1] < a->from_sides[1] ? a->from[from] : 0;
}

// From HWIO to OHWI or back, either of which transposes a matrix that has `rows` rows.
typedef struct {
    int64_t count, rows, columns;
    const float *from;
    float *to;
} dtf_gpu_turn_filter_args;

DTF_GPU_INLINE void dtf_gpu_turn_filter(const dtf_gpu_turn_filter_args *a, int64_t item) {
    const int64_t column = item / a->rows;
    a->to[item] = a->from[(item - column * a->rows) * a->columns + column];
}

// In a gradient, the tensor that is written and `y` hold gradients.
typedef struct {
    int64_t count;
    dtf_window window;
    float *x, *y;
    float *filter;  // convolutions
    int32_t *cells; // MaxPool; NULL for AvgPool
} dtf_gpu_window_args, dtf_gpu_pool_args, dtf_gpu_pool_grad_args, dtf_gpu_convolve_args, dtf_gpu_convolve_input_args,
    dtf_gpu_convolve_filter_args;

typedef struct {
    int64_t first, end;
} dtf_gpu_range;

// The image's cell under cell 0 of a window, which is negative in the padding.
DTF_GPU_INLINE int64_t dtf_gpu_origin(const dtf_window *w, int axis, int64_t out) {
    return out * w->stride[axis] - w->before[axis];
}

// The image's cells under a window.
DTF_GPU_INLINE dtf_gpu_range dtf_gpu_cells_under(const dtf_window *w, int axis, int64_t out) {
    const int64_t origin = dtf_gpu_origin(w, axis, out);
    const dtf_gpu_range range = {origin < 0 ? 0 : origin, dtf_gpu_min(origin + w->size[axis], w->in[axis])};
    return range;
}

// The windows over a cell of the image.
DTF_GPU_INLINE dtf_gpu_range dtf_gpu_windows_over(const dtf_window *w, int axis, int64_t in) {
    const int64_t padded = in + w->before[axis], behind = padded - w->size[axis];
    const dtf_gpu_range range = {behind < 0 ? 0 : behind / w->stride[axis] + 1,
                                 dtf_gpu_min(padded / w->stride[axis] + 1, w->out[axis])};
    return range;
}

// The number, row by row, of the window's cell that lies over the image's.
DTF_GPU_INLINE int64_t dtf_gpu_window_cell(const dtf_window *w, int64_t out_row, int64_t out_column, int64_t row,
                                           int64_t column) {
    return (row - dtf_gpu_origin(w, 0, out_row)) * w->size[1] + column - dtf_gpu_origin(w, 1, out_column);
}

DTF_GPU_INLINE float dtf_gpu_window_area(const dtf_window *w, int64_t out_row, int64_t out_column) {
    const dtf_gpu_range rows = dtf_gpu_cells_under(w, 0, out_row), columns = dtf_gpu_cells_under(w, 1, out_column);
    return (float)((rows.end - rows.first) * (columns.end - columns.first));
}

DTF_GPU_INLINE void dtf_gpu_pool(const dtf_gpu_pool_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->out, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_cells_under(w, 0, p.at[0]), columns = dtf_gpu_cells_under(w, 1, p.at[1]);
    float sum = 0, most = -INFINITY;
    int64_t most_row = rows.first, most_column = columns.first;
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int64_t column = columns.first; column < columns.end; column++) {
            const float seen = a->x[dtf_gpu_pixel_start(w->in, w->in_channels, p.example, row, column) + p.channel];
            sum += seen;
            if (seen > most || seen != seen) {
                most = seen;
                most_row = row;
                most_column = column;
            }
        }
    }
    a->y[item] = a->cells ? most : sum / dtf_gpu_window_area(w, p.at[0], p.at[1]);
    if (a->cells)
        a->cells[item] = (int32_t)dtf_gpu_window_cell(w, p.at[0], p.at[1], most_row, most_column);
}

DTF_GPU_INLINE void dtf_gpu_pool_grad(const dtf_gpu_pool_grad_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->in, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_windows_over(w, 0, p.at[0]), columns = dtf_gpu_windows_over(w, 1, p.at[1]);
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int64_t column = columns.first; column < columns.end; column++) {
            const int64_t at = dtf_gpu_pixel_start(w->out, w->in_channels, p.example, row, column) + p.channel;
            if (!a->cells)
                sum += a->y[at] / dtf_gpu_window_area(w, row, column);
            else if (a->cells[at] == dtf_gpu_window_cell(w, row, column, p.at[0], p.at[1]))
                sum += a->y[at];
        }
    }
    a->x[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_convolve(const dtf_gpu_convolve_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->out, w->out_channels);
    const dtf_gpu_range rows = dtf_gpu_cells_under(w, 0, p.at[0]), columns = dtf_gpu_cells_under(w, 1, p.at[1]);
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int64_t column = columns.first; column < columns.end; column++) {
            const float *x = a->x + dtf_gpu_pixel_start(w->in, w->in_channels, p.example, row, column);
            const int64_t cell = dtf_gpu_window_cell(w, p.at[0], p.at[1], row, column);
            for (int64_t in = 0; in < w->in_channels; in++)
                sum += x[in] * a->filter[(cell * w->in_channels + in) * w->out_channels + p.channel];
        }
    }
    a->y[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_convolve_input(const dtf_gpu_convolve_input_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item, w->in, w->in_channels);
    const dtf_gpu_range rows = dtf_gpu_windows_over(w, 0, p.at[0]), columns = dtf_gpu_windows_over(w, 1, p.at[1]);
    float sum = 0;
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int64_t column = columns.first; column < columns.end; column++) {
            const float *dy = a->y + dtf_gpu_pixel_start(w->out, w->out_channels, p.example, row, column);
            const int64_t cell = dtf_gpu_window_cell(w, row, column, p.at[0], p.at[1]);
            for (int64_t out = 0; out < w->out_channels; out++)
                sum += dy[out] * a->filter[(cell * w->in_channels + p.channel) * w->out_channels + out];
        }
    }
    a->x[item] = sum;
}

DTF_GPU_INLINE void dtf_gpu_convolve_filter(const dtf_gpu_convolve_filter_args *a, int64_t item) {
    const dtf_window *w = &a->window;
    const dtf_gpu_pixel p = dtf_gpu_pixel_of(item / w->out_channels, w->size, w->in_channels);
    double sum = 0;
    for (int64_t at = item % w->out_channels; at < w->batch * w->out[0] * w->out[1] * w->out_channels;
         at += w->out_channels) {
        const dtf_gpu_pixel out = dtf_gpu_pixel_of(at, w->out, w->out_channels);
        const int64_t row = dtf_gpu_origin(w, 0, out.at[0]) + p.at[0];
        const int64_t column = dtf_gpu_origin(w, 1, out.at[1]) + p.at[1];
        if (row >= 0 && row < w->in[0] && column >= 0 && column < w->in[1])
            sum += a->y[at] * a->x[dtf_gpu_pixel_start(w->in, w->in_channels, out.example, row, column) + p.channel];
    }
    a->filter[item] = (float)sum;
}
