// A convolution as a matrix product: each output pixel has a row that holds the patch of the image under its window.
// The rows are made a block at a time, so that they stay in the cache.
//
// Each group has products of its own. An OIHW filter has its cells and its input channels in the other order than a
// patch, so it is used in pieces of some input channels, each of which is turned within the cache.
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/gemm/gemm.h"
#include "cpu/simd.h"

enum {
    BLOCK_FLOATS = 1 << 16,
    FEWEST_ROWS = 128,
    TURNED_FLOATS = 1 << 17,
    FEWEST_TURNED_CHANNELS = 32,
    TURNED_STRIP = 16
};

// Some input channels of one group, with all of that group's output channels.
typedef struct {
    dtf_conv conv; // its tensors start at those channels
    int64_t ins, outs;
    bool first;     // of its group
    float *weights; // a matrix of a patch's elements by the output channels; for OIHW that is not turned, its transpose
} piece;

static int64_t cell_count(const dtf_window *w) {
    return w->size[0] * w->size[1];
}

static int64_t pixel_count(const dtf_window *w) {
    return w->batch * w->out[0] * w->out[1];
}

static bool pixels_are_patches(const dtf_window *w) {
    return cell_count(w) == 1 && w->stride[0] * w->stride[1] == 1 && !w->before[0] && !w->before[1] &&
           w->in[0] == w->out[0] && w->in[1] == w->out[1];
}

static bool turns_filter(const dtf_window *w) {
    return w->filter_layout == DTF_FILTER_OIHW && cell_count(w) > 1 && w->in_channels > w->groups;
}

static int64_t piece_channels(const dtf_window *w) {
    int64_t ins = w->in_channels / w->groups, fitting = TURNED_FLOATS / (cell_count(w) * (w->out_channels / w->groups));
    return turns_filter(w) ? DTF_MIN(ins, DTF_MAX(fitting / DTF_LANES * DTF_LANES, FEWEST_TURNED_CHANNELS)) : ins;
}

static int64_t block_rows(const dtf_window *w) {
    return DTF_MIN(pixel_count(w), DTF_MAX(BLOCK_FLOATS / (cell_count(w) * piece_channels(w)), FEWEST_ROWS));
}

size_t dtf_conv_gemm_scratch_bytes(const dtf_window *w) {
    size_t bytes, rows = (size_t)(block_rows(w) + (turns_filter(w) ? w->out_channels / w->groups : 0));
    if (__builtin_mul_overflow(rows, (size_t)(cell_count(w) * piece_channels(w)) * sizeof(float), &bytes))
        return SIZE_MAX;
    return pixels_are_patches(w) ? 0 : bytes;
}

DTF_INLINE void move_run(bool backward, float *cells, float *copy, int64_t n) {
    if (backward) {
        DTF_SIMD_LOOP
        for (int64_t i = 0; i < n; i++)
            cells[i] += copy[i];
    } else {
        memcpy(copy, cells, (size_t)n * sizeof *copy);
    }
}

// Fills a patch of `ins` channels from the image, or for the gradient adds it to the image.
DTF_INLINE void move_patch(const dtf_window *w, int64_t ins, bool backward, float *image, dtf_window_span rows,
                           dtf_window_span columns, float *patch) {
    int64_t count = columns.end - columns.first, apart = w->dilation[1] * w->in_channels;
    if (!backward && (rows.end - rows.first) * count < cell_count(w))
        memset(patch, 0, (size_t)(cell_count(w) * ins) * sizeof *patch);
    for (int64_t row = rows.first; count && row < rows.end; row++) {
        int64_t line = rows.origin + row * w->dilation[0], column = columns.origin + columns.first * w->dilation[1];
        float *cells = image + (line * w->in[1] + column) * w->in_channels;
        float *copy = patch + (row * w->size[1] + columns.first) * ins;
        if (apart == ins)
            move_run(backward, cells, copy, count * ins);
        for (int64_t i = 0; apart != ins && i < count; i++)
            move_run(backward, cells + i * apart, copy + i * ins, ins);
    }
}

DTF_VECTORIZED(void, move_patches, (const piece *p, int64_t first, int64_t count, float *patches),
               (p, first, count, patches)) {
    const dtf_window w = p->conv.window;
    const int64_t ins = p->ins;
    for (int64_t pixel = first, end = first + count; pixel < end;) {
        int64_t line = pixel / w.out[1];
        float *image = p->conv.x + line / w.out[0] * w.in[0] * w.in[1] * w.in_channels;
        dtf_window_span rows = dtf_window_span_at(&w, 0, line % w.out[0]);
        for (int64_t column = pixel % w.out[1]; column < w.out[1] && pixel < end; column++, pixel++)
            move_patch(&w, ins, p->conv.kind == DTF_CONV_INPUT_GRAD, image, rows, dtf_window_span_at(&w, 1, column),
                       patches + (pixel - first) * cell_count(&w) * ins);
    }
}

// From OIHW to the piece's weights, or a gradient back. A strip of output channels at a time, for the cache's sake.
static void turn_filter(const piece *p) {
    int64_t cells = cell_count(&p->conv.window), ins = p->ins, apart = dtf_filter_strides_of(&p->conv.window).out;
    bool back = p->conv.kind == DTF_CONV_FILTER_GRAD;
    for (int64_t strip = 0; strip < p->outs; strip += TURNED_STRIP) {
        int64_t count = DTF_MIN(p->outs - strip, TURNED_STRIP);
        for (int64_t in = 0; in < ins; in++) {
            for (int64_t cell = 0; cell < cells; cell++) {
                float *given = p->conv.filter + strip * apart + in * cells + cell;
                float *own = p->weights + (cell * ins + in) * p->outs + strip;
                for (int64_t out = 0; back && out < count; out++)
                    given[out * apart] = own[out];
                for (int64_t out = 0; !back && out < count; out++)
                    own[out] = given[out * apart];
            }
        }
    }
}

// The patches are `apart` floats from one to the next.
static dtf_status multiply_block(const piece *p, int64_t first, int64_t rows, float *patches, int64_t apart) {
    const dtf_window *w = &p->conv.window;
    bool turned = turns_filter(w), by_output = w->filter_layout == DTF_FILTER_OIHW && !turned;
    int64_t size = cell_count(w) * p->ins, outs = p->outs, line = w->out_channels;
    int64_t weights = turned ? outs : by_output ? size : line;
    float *y = p->conv.y + first * line;
    dtf_gemm_args g;
    if (p->conv.kind == DTF_CONV_FORWARD)
        g = (dtf_gemm_args){rows, outs, size, patches, p->weights, y, apart, weights, line, .transpose_b = by_output};
    else if (p->conv.kind == DTF_CONV_INPUT_GRAD)
        g = (dtf_gemm_args){rows, size, outs, y, p->weights, patches, line, weights, apart, .transpose_b = !by_output};
    else if (by_output)
        g = (dtf_gemm_args){outs, size, rows, y, patches, p->weights, line, apart, weights, .transpose_a = true};
    else
        g = (dtf_gemm_args){size, outs, rows, patches, y, p->weights, apart, line, weights, .transpose_a = true};
    bool adds = p->conv.kind == DTF_CONV_FORWARD ? !p->first : p->conv.kind == DTF_CONV_FILTER_GRAD && first > 0;
    g.beta = adds ? 1 : 0;
    return dtf_gemm((dtf_team){0}, &g);
}

static dtf_status convolve_piece(piece *p, float *scratch) {
    const dtf_window *w = &p->conv.window;
    p->weights = p->conv.filter;
    if (pixels_are_patches(w))
        return multiply_block(p, 0, pixel_count(w), p->conv.x, w->in_channels);
    int64_t size = cell_count(w) * p->ins, most = block_rows(w);
    bool backward = p->conv.kind == DTF_CONV_INPUT_GRAD, to_filter = p->conv.kind == DTF_CONV_FILTER_GRAD;
    if (turns_filter(w))
        p->weights = scratch + most * size;
    if (turns_filter(w) && !to_filter)
        turn_filter(p);
    for (int64_t first = 0; first < pixel_count(w); first += most) {
        int64_t rows = DTF_MIN(most, pixel_count(w) - first);
        if (!backward)
            move_patches(p, first, rows, scratch);
        DTF_TRY(multiply_block(p, first, rows, scratch, size));
        if (backward)
            move_patches(p, first, rows, scratch);
    }
    if (turns_filter(w) && to_filter)
        turn_filter(p);
    return DTF_OK;
}

dtf_status dtf_conv_gemm(const dtf_conv *conv, float *scratch) {
    const dtf_window *w = &conv->window;
    if (conv->kind == DTF_CONV_INPUT_GRAD && !pixels_are_patches(w))
        memset(conv->x, 0, (size_t)(w->batch * w->in[0] * w->in[1] * w->in_channels) * sizeof(float));
    dtf_filter_strides strides = dtf_filter_strides_of(w);
    int64_t ins = w->in_channels / w->groups, outs = w->out_channels / w->groups, most = piece_channels(w);
    for (int64_t group = 0; group < w->groups; group++) {
        for (int64_t in = 0; in < ins; in += most) {
            piece p = {*conv, DTF_MIN(most, ins - in), outs, .first = in == 0};
            p.conv.x += group * ins + in;
            p.conv.y += group * outs;
            p.conv.filter += group * outs * strides.out + in * strides.in;
            DTF_TRY(convolve_piece(&p, scratch));
        }
    }
    return DTF_OK;
}
