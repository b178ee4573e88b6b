// Pooling, a vector of channels at a time.
#include "cpu/pooling.h"

#include <string.h>

#include "base/memory.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"

typedef enum { MAXIMUM, MAXIMUM_GRAD, AVERAGE, AVERAGE_GRAD } pool_kind;

// In a gradient, these are dx and dy.
typedef struct {
    pool_kind kind;
    dtf_window window;
    float *x, *y;
    int32_t *cells;
    int64_t apart[2]; // floats of x from one cell of a window to the next
} pooling;

// The cells along one axis that an average is over. Those that ceil_mode adds behind the padding never count.
DTF_INLINE int64_t counted_cells(const dtf_window *w, int axis, dtf_window_span span) {
    return w->count_padding ? DTF_MIN(w->size[axis], w->in[axis] + w->after[axis] - span.origin)
                            : span.end - span.first;
}

// One window, and `n` of its channels. `at` indexes y, and `corner` the cell of x under the window's cell 0.
DTF_INLINE void pool_window(const pooling *p, pool_kind kind, dtf_window_span rows, dtf_window_span columns,
                            int64_t corner, int64_t at, int n) {
    const dtf_window *w = &p->window;
    float y[DTF_LANES];
    int32_t cells[DTF_LANES];
    float area = (float)(counted_cells(w, 0, rows) * counted_cells(w, 1, columns));
    DTF_SIMD_LOOP
    for (int c = 0; c < n; c++) {
        y[c] = kind == MAXIMUM        ? -__builtin_inff()
               : kind == AVERAGE      ? 0
               : kind == AVERAGE_GRAD ? p->y[at + c] / area
                                      : p->y[at + c];
        cells[c] = kind == MAXIMUM_GRAD ? p->cells[at + c] : (int32_t)(rows.first * w->size[1] + columns.first);
    }
    for (int64_t row = rows.first; row < rows.end; row++) {
        for (int64_t column = columns.first; column < columns.end; column++) {
            float *x = p->x + (corner + row * p->apart[0] + column * p->apart[1]);
            int32_t cell = (int32_t)(row * w->size[1] + column);
            DTF_SIMD_LOOP
            for (int c = 0; c < n; c++) {
                float seen = x[c], held = y[c];
                int32_t held_cell = cells[c];
                if (kind == MAXIMUM) {
                    bool wins = (seen > held) | (seen != seen);
                    y[c] = wins ? seen : held;
                    cells[c] = wins ? cell : held_cell;
                } else if (kind == AVERAGE) {
                    y[c] = held + seen;
                } else {
                    x[c] = seen + (kind == AVERAGE_GRAD || held_cell == cell ? held : 0);
                }
            }
        }
    }
    DTF_SIMD_LOOP
    for (int c = 0; c < n; c++) {
        if (kind == AVERAGE)
            p->y[at + c] = y[c] / area;
        if (kind == MAXIMUM) {
            p->y[at + c] = y[c];
            p->cells[at + c] = cells[c];
        }
    }
}

// Rows of dx are zeroed just before their first use, while they will stay in the cache.
DTF_INLINE void zero_rows(const pooling *p, int64_t example, int64_t *zeroed, int64_t end) {
    int64_t row = p->window.in[1] * p->window.in_channels;
    if (end > *zeroed)
        memset(p->x + (example * p->window.in[0] + *zeroed) * row, 0, (size_t)((end - *zeroed) * row) * sizeof(float));
    *zeroed = DTF_MAX(*zeroed, end);
}

DTF_INLINE void pool_image(const pooling *p, pool_kind kind, int64_t example) {
    const dtf_window *w = &p->window;
    bool backward = kind == MAXIMUM_GRAD || kind == AVERAGE_GRAD;
    int64_t channels = w->in_channels, at = example * w->out[0] * w->out[1] * channels, zeroed = 0;
    for (int64_t out_row = 0; out_row < w->out[0]; out_row++) {
        dtf_window_span rows = dtf_window_span_at(w, 0, out_row);
        if (backward)
            zero_rows(p, example, &zeroed, DTF_MIN(rows.origin + dtf_window_reach(w, 0), w->in[0]));
        for (int64_t out_column = 0; out_column < w->out[1]; out_column++, at += channels) {
            dtf_window_span columns = dtf_window_span_at(w, 1, out_column);
            int64_t corner = ((example * w->in[0] + rows.origin) * w->in[1] + columns.origin) * channels, c = 0;
            for (; c + DTF_LANES <= channels; c += DTF_LANES)
                pool_window(p, kind, rows, columns, corner + c, at + c, DTF_LANES);
            if (c < channels)
                pool_window(p, kind, rows, columns, corner + c, at + c, (int)(channels % DTF_LANES));
        }
    }
    if (backward)
        zero_rows(p, example, &zeroed, w->in[0]);
}

// The commonest window: 2 by 2 cells, with no gap, overlap or padding.
DTF_INLINE bool halves(const dtf_window *w, int axis) {
    return w->size[axis] == 2 && w->stride[axis] == 2 && w->dilation[axis] == 1 && !w->before[axis] &&
           w->out[axis] == w->in[axis] / 2;
}

// By a mask, since GCC makes branches of four choices that exclude each other.
DTF_INLINE float kept_if(bool wanted, float value) {
    union {
        float real;
        int32_t bits;
    } kept = {value};
    kept.bits &= -(int32_t)wanted;
    return kept.real;
}

DTF_INLINE void halve_window(pool_kind kind, float *x, int64_t across, int64_t down, float *y, int32_t *cells, int n) {
    DTF_SIMD_LOOP
    for (int c = 0; c < n; c++) {
        float held = kind == MAXIMUM ? x[c] : y[c] + 0; // as a sum that starts at 0 has no -0
        int32_t held_cell = kind == MAXIMUM ? 0 : cells[c];
#pragma GCC unroll 4
        for (int32_t cell = kind == MAXIMUM; cell < 4; cell++) {
            float *seen = x + cell / 2 * down + cell % 2 * across + c;
            if (kind == MAXIMUM) {
                bool wins = (*seen > held) | (*seen != *seen);
                held = wins ? *seen : held;
                held_cell = wins ? cell : held_cell;
            } else {
                *seen = kept_if(held_cell == cell, held);
            }
        }
        if (kind == MAXIMUM) {
            y[c] = held;
            cells[c] = held_cell;
        }
    }
}

DTF_INLINE void halve_image(const pooling *p, pool_kind kind, int64_t example) {
    const dtf_window *w = &p->window;
    int64_t channels = w->in_channels, line = w->in[1] * channels, at = example * w->out[0] * w->out[1] * channels;
    for (int64_t out_row = 0; out_row < w->out[0]; out_row++) {
        float *x = p->x + (example * w->in[0] + 2 * out_row) * line;
        for (int64_t out_column = 0; out_column < w->out[1]; out_column++, at += channels, x += 2 * channels) {
            int64_t c = 0;
            for (; c + DTF_LANES <= channels; c += DTF_LANES)
                halve_window(kind, x + c, channels, line, p->y + at + c, p->cells + at + c, DTF_LANES);
            if (c < channels)
                halve_window(kind, x + c, channels, line, p->y + at + c, p->cells + at + c,
                             (int)(channels % DTF_LANES));
        }
        for (int row = 0; kind == MAXIMUM_GRAD && w->in[1] % 2 && row < 2; row++)
            memset(x + row * line, 0, (size_t)channels * sizeof *x);
    }
    if (kind == MAXIMUM_GRAD)
        zero_rows(p, example, &(int64_t){2 * w->out[0]}, w->in[0]);
}

DTF_VECTORIZED(void, halve_images, (const pooling *shared, int64_t begin, int64_t end), (shared, begin, end)) {
    const pooling p = *shared;
    for (int64_t example = begin; example < end; example++) {
        if (p.kind == MAXIMUM)
            halve_image(&p, MAXIMUM, example);
        else
            halve_image(&p, MAXIMUM_GRAD, example);
    }
}

DTF_VECTORIZED(void, pool_images, (const pooling *shared, int64_t begin, int64_t end), (shared, begin, end)) {
    const pooling p = *shared;
    for (int64_t example = begin; example < end; example++) {
        if (p.kind == MAXIMUM)
            pool_image(&p, MAXIMUM, example);
        else if (p.kind == MAXIMUM_GRAD)
            pool_image(&p, MAXIMUM_GRAD, example);
        else if (p.kind == AVERAGE)
            pool_image(&p, AVERAGE, example);
        else
            pool_image(&p, AVERAGE_GRAD, example);
    }
}

static void pool_part(void *context, int part, int64_t begin, int64_t end) {
    (void)part;
    const pooling *p = context;
    bool of_maxima = p->kind == MAXIMUM || p->kind == MAXIMUM_GRAD;
    (of_maxima && halves(&p->window, 0) && halves(&p->window, 1) ? halve_images : pool_images)(p, begin, end);
}

static pooling pooling_of(pool_kind kind, dtf_window w, float *x, float *y, int32_t *cells) {
    return (pooling){kind, w, x, y, cells, {w.dilation[0] * w.in[1] * w.in_channels, w.dilation[1] * w.in_channels}};
}

void dtf_max_pool_image(const dtf_window *window, float *x, float *y, int32_t *cells) {
    pooling p = pooling_of(MAXIMUM, *window, x, y, cells);
    pool_part(&p, 0, 0, 1);
}

void dtf_max_pool_image_grad(const dtf_window *window, float *dx, float *dy, int32_t *cells) {
    pooling p = pooling_of(MAXIMUM_GRAD, *window, dx, dy, cells);
    pool_part(&p, 0, 0, 1);
}

static dtf_status pool(const dtf_call *call, pool_kind kind, void *x, void *y, void *cells) {
    const dtf_shape *shape = &call->inputs[0].spec.shape;
    if (dtf_shape_count(shape) == 0)
        return DTF_OK;
    pooling p = pooling_of(kind, dtf_window_of(call->params, shape, NULL), x, y, cells);
    dtf_parallel_for(call->team, p.window.batch, dtf_cpu_grain(dtf_shape_span(shape, 1, 4)), pool_part, &p);
    return DTF_OK;
}

static dtf_status max_pool(dtf_call *call) {
    return pool(call, MAXIMUM, call->inputs[0].data, call->outputs[0].data, call->outputs[1].data);
}

static dtf_status max_pool_grad(dtf_call *call) {
    return pool(call, MAXIMUM_GRAD, call->outputs[0].data, call->inputs[1].data, call->inputs[2].data);
}

static dtf_status avg_pool(dtf_call *call) {
    return pool(call, AVERAGE, call->inputs[0].data, call->outputs[0].data, NULL);
}

static dtf_status avg_pool_grad(dtf_call *call) {
    return pool(call, AVERAGE_GRAD, call->outputs[0].data, call->inputs[1].data, NULL);
}

const dtf_kernel dtf_cpu_pooling_kernels[] = {
    {.op = "MaxPool", .run = max_pool},
    {.op = "MaxPoolGrad", .run = max_pool_grad},
    {.op = "AvgPool", .run = avg_pool},
    {.op = "AvgPoolGrad", .run = avg_pool_grad},
    {0},
};
