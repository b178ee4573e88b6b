// Convolutions whose groups are narrow, depthwise ones above all. A vector holds one pixel of DTF_LANES channels of the
// result, whatever their groups.
//
// The source is x, or dy for the images' gradient. A band of its lines is copied for those channels, with zeros at both
// ends, so that each lane has the channels of its own group, one a vector. Then every term is a vector times a vector.
#include <string.h>

#include "base/memory.h"
#include "cpu/conv/conv.h"
#include "cpu/simd.h"

// So many sums stay in registers, with AVX2 too.
enum { TILE = 7 };

#define UNROLLED _Pragma("GCC unroll 16")

// A band has about this many floats of the source, in all channels.
enum { BAND_FLOATS = 1 << 16 };

// Beyond these, the other ways are better: weights of a group for one cell, and zeros at the ends of a line.
enum { MOST_GROUP_WEIGHTS = 32, MOST_ZEROS = 1 << 12 };

typedef struct {
    float of[DTF_LANES];
} lanes;

typedef struct {
    float *data;
    int64_t sides[2], channels, in_group;
} images;

// Along one axis, the terms of one cell of the result: cells of the window, each with a cell of the source.
typedef struct {
    int64_t count, cell, source; // of the first
} comb;

typedef struct {
    const dtf_conv *conv;
    images source, result; // for the filter's gradient, the result is dy, and is read
    bool backward;

    // From one term of a comb to the next.
    int64_t cell_step[2], source_step[2];

    // Columns of the result that are `phases` apart have the same terms, `advance` cells further on in the source.
    int64_t phases, advance;

    int64_t left, line;         // zeros before a copied line, and its cells in all
    int64_t band, band_lines;   // lines of the result, and at most so many of the source under them
    int64_t blocks, block_size; // vectors for all channels, and vectors of weights for one of those

    lanes *weights, *copy, *dy;
    comb *rows, *columns;
} job;

static int64_t greatest_common_divisor(int64_t a, int64_t b) {
    return b ? greatest_common_divisor(b, a % b) : a;
}

static job job_of(const dtf_conv *conv) {
    const dtf_window *w = &conv->window;
    images x = {conv->x, {w->in[0], w->in[1]}, w->in_channels, w->in_channels / w->groups};
    images y = {conv->y, {w->out[0], w->out[1]}, w->out_channels, w->out_channels / w->groups};
    bool backward = conv->kind == DTF_CONV_INPUT_GRAD;
    job j = {conv, backward ? y : x, backward ? x : y, .backward = backward};
    for (int axis = 0; axis < 2; axis++) {
        int64_t common = greatest_common_divisor(w->stride[axis], w->dilation[axis]);
        j.cell_step[axis] = backward ? w->stride[axis] / common : 1;
        j.source_step[axis] = backward ? -w->dilation[axis] / common : w->dilation[axis];
    }
    j.phases = backward ? DTF_MIN(w->stride[1], w->in[1]) : 1;
    j.advance = backward ? 1 : w->stride[1];

    // The last tile of a line is computed whole.
    int64_t reach = dtf_window_reach(w, 1),
            tiled = dtf_ceil_div(dtf_ceil_div(j.result.sides[1], j.phases), TILE) * TILE;
    j.left = backward ? DTF_MAX(reach - 1 - w->before[1], 0) / w->stride[1] : w->before[1];
    int64_t end = backward ? tiled + (j.phases - 1 + w->before[1]) / w->stride[1]
                           : (tiled - 1) * w->stride[1] + reach - w->before[1];
    j.line = j.left + DTF_MAX(end, j.source.sides[1]);

    // Neighbouring bands both copy the lines that they share.
    reach = dtf_window_reach(w, 0);
    int64_t lines = DTF_MAX(BAND_FLOATS / (j.source.sides[1] * j.source.channels), 4 * reach);
    lines = DTF_MIN(lines, j.source.sides[0]);
    j.band = lines == j.source.sides[0] || backward ? lines : (lines - reach) / w->stride[0] + 1;
    j.band = lines == j.source.sides[0] ? j.result.sides[0] : DTF_MIN(j.band, j.result.sides[0]);
    j.band_lines = DTF_MIN(backward ? lines + reach : lines, j.source.sides[0]);
    j.blocks = dtf_ceil_div(j.result.channels, DTF_LANES);
    j.block_size = w->size[0] * w->size[1] * j.source.in_group;
    return j;
}

static int64_t dy_vectors(const job *j) {
    return j->conv->kind == DTF_CONV_FILTER_GRAD ? j->band * j->result.sides[1] : 0;
}

size_t dtf_conv_lanes_scratch_bytes(dtf_conv_kind kind, const dtf_window *w) {
    if (w->groups == 1 || dtf_filter_count(w) / w->groups > MOST_GROUP_WEIGHTS * w->size[0] * w->size[1])
        return 0;
    const dtf_conv conv = {kind, .window = *w};
    job j = job_of(&conv);
    if (j.line - j.source.sides[1] > MOST_ZEROS)
        return 0;
    double vectors = (double)j.blocks * (double)j.block_size + (double)dy_vectors(&j) +
                     (double)j.band_lines * (double)j.line * (double)j.source.in_group;
    double bytes = vectors * sizeof(lanes) + (double)(j.band + j.phases) * sizeof(comb);
    return bytes < 0x1p52 ? (size_t)bytes : SIZE_MAX;
}

// With the terms in the padding too.
static comb comb_at(const job *j, int axis, int64_t result_cell) {
    const dtf_window *w = &j->conv->window;
    if (!j->backward)
        return (comb){w->size[axis], 0, result_cell * w->stride[axis] - w->before[axis]};
    for (int64_t cell = 0; cell < DTF_MIN(w->size[axis], j->cell_step[axis]); cell++) {
        int64_t start = result_cell + w->before[axis] - cell * w->dilation[axis];
        if (start % w->stride[axis] == 0)
            return (comb){dtf_ceil_div(w->size[axis] - cell, j->cell_step[axis]), cell, start / w->stride[axis]};
    }
    return (comb){0};
}

static bool is_line(const job *j, int64_t line) {
    return line >= 0 && line < j->source.sides[0];
}

// Lines of padding are not copied, so their terms are left out. Gives the source's lines [first, end) that remain.
static void find_rows(const job *j, int64_t top, int64_t count, int64_t *first, int64_t *end) {
    *first = j->source.sides[0];
    *end = 0;
    for (int64_t i = 0; i < count; i++) {
        comb c = comb_at(j, 0, top + i);
        while (c.count && !is_line(j, c.source))
            c = (comb){c.count - 1, c.cell + j->cell_step[0], c.source + j->source_step[0]};
        while (c.count && !is_line(j, c.source + (c.count - 1) * j->source_step[0]))
            c.count--;
        j->rows[i] = c;
        if (c.count) {
            int64_t last = c.source + (c.count - 1) * j->source_step[0];
            *first = DTF_MIN(*first, DTF_MIN(c.source, last));
            *end = DTF_MAX(*end, DTF_MAX(c.source, last) + 1);
        }
    }
    for (int64_t i = 0; i < count; i++)
        j->rows[i].source -= *first;
}

// To `weights`, or a gradient back from there.
static void move_filter(const job *j) {
    const dtf_window *w = &j->conv->window;
    dtf_filter_strides strides = dtf_filter_strides_of(w);
    int64_t depth = j->source.in_group, width = j->result.in_group, step = j->backward ? strides.out : strides.in;
    bool back = j->conv->kind == DTF_CONV_FILTER_GRAD;
    for (int64_t channel = 0; channel < j->result.channels; channel++) {
        float *given =
            j->conv->filter + (j->backward ? channel / width * depth * strides.out + channel % width * strides.in
                                           : channel * strides.out);
        lanes *own = j->weights + channel / DTF_LANES * j->block_size;
        for (int64_t cell = 0; cell < w->size[0] * w->size[1]; cell++) {
            for (int64_t i = 0; i < depth; i++, own++) {
                float *weight = given + cell * strides.cell + i * step, *lane = &own->of[channel % DTF_LANES];
                *(back ? weight : lane) = *(back ? lane : weight);
            }
        }
    }
}

// The lanes that no channel fills are computed like the others, from whatever they hold, and never stored.
DTF_INLINE void move_lanes(float *to, const float *from, int64_t count) {
    if (count == DTF_LANES) {
        DTF_SIMD_LOOP
        for (int lane = 0; lane < DTF_LANES; lane++)
            to[lane] = from[lane];
    } else {
        memcpy(to, from, (size_t)count * sizeof *to);
    }
}

// One band of one image, for one vector of channels.
typedef struct {
    int64_t channel, channels;
    const float *source; // the first line that is needed
    int64_t source_lines;
    float *result;
    int64_t result_lines;
    lanes *weights;
} task;

// Groups of 4 channels on both sides, as in ResNeXt, lie within a vector, and are spread by shuffles.
DTF_INLINE void spread_fours(lanes *restrict to, const float *restrict from) {
    UNROLLED
    for (int i = 0; i < 4; i++) {
        UNROLLED
        for (int lane = 0; lane < DTF_LANES; lane++)
            to[i].of[lane] = from[lane / 4 * 4 + i];
    }
}

DTF_INLINE void copy_source(const job *j, const task *t) {
    const int64_t depth = j->source.in_group, width = j->source.sides[1], channels = j->source.channels;
    const bool ones = depth == 1 && j->result.in_group == 1;
    const bool fours = depth == 4 && j->result.in_group == 4 && t->channels == DTF_LANES, gathers = !ones && !fours;
    int64_t group_starts[DTF_LANES];
    for (int lane = 0; gathers && lane < DTF_LANES; lane++)
        group_starts[lane] = (t->channel + DTF_MIN(lane, t->channels - 1)) / j->result.in_group * depth;
    const float *from = t->source;
    for (int64_t line = 0; line < t->source_lines; line++) {
        lanes *to = j->copy + (line * j->line + j->left) * depth;
        for (int64_t column = 0; ones && column < width; column++, from += channels)
            move_lanes(to[column].of, from + t->channel, t->channels);
        for (int64_t column = 0; fours && column < width; column++, from += channels)
            spread_fours(to + column * 4, from + t->channel);
        for (int64_t column = 0; gathers && column < width; column++, from += channels) {
            for (int64_t i = 0; i < depth; i++, to++) {
                DTF_SIMD_LOOP
                for (int lane = 0; lane < DTF_LANES; lane++)
                    to->of[lane] = from[group_starts[lane] + i];
            }
        }
    }
}

DTF_INLINE void add_product(lanes *sum, const lanes *a, const lanes *b) {
    DTF_SIMD_LOOP
    for (int lane = 0; lane < DTF_LANES; lane++)
        sum->of[lane] += a->of[lane] * b->of[lane];
}

// The sums for TILE columns of one phase, of which the first is that phase's number `first`.
DTF_INLINE void sum_tile(const job *j, const task *t, int64_t depth, comb row, comb column, int64_t first,
                         lanes sums[TILE]) {
    const int64_t apart = j->advance * depth, window_width = j->conv->window.size[1];
    UNROLLED
    for (int k = 0; k < TILE; k++)
        sums[k] = (lanes){0};
    for (int64_t down = 0; down < row.count; down++) {
        int64_t source =
            (row.source + down * j->source_step[0]) * j->line + j->left + column.source + first * j->advance;
        int64_t cell = (row.cell + down * j->cell_step[0]) * window_width + column.cell;
        for (int64_t across = 0; across < column.count;
             across++, source += j->source_step[1], cell += j->cell_step[1]) {
            for (int64_t i = 0; i < depth; i++) {
                const lanes *from = j->copy + source * depth + i, *weight = t->weights + cell * depth + i;
                UNROLLED
                for (int k = 0; k < TILE; k++)
                    add_product(&sums[k], from + k * apart, weight);
            }
        }
    }
}

DTF_INLINE void write_result(const job *j, const task *t, int64_t depth) {
    const int64_t width = j->result.sides[1], channels = j->result.channels;
    for (int64_t line = 0; line < t->result_lines; line++) {
        float *to = t->result + line * width * channels + t->channel;
        for (int64_t phase = 0; phase < j->phases; phase++) {
            for (int64_t first = 0, column = phase; column < width; first += TILE, column += TILE * j->phases) {
                lanes sums[TILE];
                sum_tile(j, t, depth, j->rows[line], j->columns[phase], first, sums);
                UNROLLED
                for (int k = 0; k < TILE; k++) {
                    const lanes sum = sums[k];
                    if (column + k * j->phases < width)
                        move_lanes(to + (column + k * j->phases) * channels, sum.of, t->channels);
                }
            }
        }
    }
}

// Adds one line's terms to `count` weights of one row of the window, at most TILE, for one of a group's channels.
DTF_INLINE void add_line(const job *j, int64_t depth, const lanes *from, const lanes *dy, lanes *weights, int count) {
    const int64_t apart = j->source_step[1] * depth, advance = j->advance * depth;
    lanes sums[TILE];
    UNROLLED
    for (int k = 0; k < TILE; k++)
        sums[k] = (lanes){0};
    for (int64_t column = 0; column < j->result.sides[1]; column++) {
        UNROLLED
        for (int k = 0; k < TILE; k++)
            if (k < count)
                add_product(&sums[k], from + column * advance + k * apart, dy + column);
    }
    UNROLLED
    for (int k = 0; k < TILE; k++) {
        if (k < count) {
            DTF_SIMD_LOOP
            for (int lane = 0; lane < DTF_LANES; lane++)
                weights[k * depth].of[lane] += sums[k].of[lane];
        }
    }
}

DTF_INLINE void add_to_weights(const job *j, const task *t, int64_t depth) {
    const int64_t width = j->result.sides[1], window_width = j->conv->window.size[1];
    for (int64_t pixel = 0; pixel < t->result_lines * width; pixel++)
        move_lanes(j->dy[pixel].of, t->result + pixel * j->result.channels + t->channel, t->channels);
    for (int64_t line = 0; line < t->result_lines; line++) {
        const comb row = j->rows[line];
        for (int64_t down = 0; down < row.count; down++) {
            for (int64_t across = 0, count; across < window_width; across += count) {
                int64_t left = window_width - across;
                count = left >= TILE ? TILE : left >= 5 ? 5 : left >= 3 ? 3 : 1;
                int64_t source = (row.source + down * j->source_step[0]) * j->line + across * j->source_step[1];
                for (int64_t i = 0; i < depth; i++) {
                    const lanes *from = j->copy + source * depth + i, *dy = j->dy + line * width;
                    lanes *weights = t->weights + ((row.cell + down) * window_width + across) * depth + i;
                    // Each count has a loop of its own.
                    if (count == TILE)
                        add_line(j, depth, from, dy, weights, TILE);
                    else if (count == 5)
                        add_line(j, depth, from, dy, weights, 5);
                    else if (count == 3)
                        add_line(j, depth, from, dy, weights, 3);
                    else
                        add_line(j, depth, from, dy, weights, 1);
                }
            }
        }
    }
}

DTF_VECTORIZED(void, run_task, (const job *shared, const task *given), (shared, given)) {
    const job j = *shared;
    const task t = *given;
    copy_source(&j, &t);
    if (j.conv->kind == DTF_CONV_FILTER_GRAD)
        add_to_weights(&j, &t, j.source.in_group);
    else if (j.source.in_group == 1)
        write_result(&j, &t, 1);
    else
        write_result(&j, &t, j.source.in_group);
}

static float *line_of(const images *all, int64_t example, int64_t line) {
    return all->data + (example * all->sides[0] + line) * all->sides[1] * all->channels;
}

void dtf_conv_lanes(const dtf_conv *conv, float *scratch) {
    job j = job_of(conv);
    j.weights = (lanes *)scratch;
    j.copy = j.weights + j.blocks * j.block_size;
    j.dy = j.copy + j.band_lines * j.line * j.source.in_group;
    j.rows = (comb *)(j.dy + dy_vectors(&j));
    j.columns = j.rows + j.band;
    memset(scratch, 0, (size_t)((float *)j.rows - scratch) * sizeof *scratch);
    for (int64_t phase = 0; phase < j.phases; phase++)
        j.columns[phase] = comb_at(&j, 1, phase);
    if (conv->kind != DTF_CONV_FILTER_GRAD)
        move_filter(&j);
    for (int64_t top = 0; top < j.result.sides[0]; top += j.band) {
        int64_t lines = DTF_MIN(j.band, j.result.sides[0] - top), first, end;
        find_rows(&j, top, lines, &first, &end);
        for (int64_t example = 0; example < conv->window.batch; example++) {
            task t = {.source = line_of(&j.source, example, first),
                      .source_lines = end - first,
                      .result = line_of(&j.result, example, top),
                      .result_lines = lines,
                      .weights = j.weights};
            for (; t.channel < j.result.channels; t.channel += DTF_LANES, t.weights += j.block_size) {
                t.channels = DTF_MIN(j.result.channels - t.channel, DTF_LANES);
                run_task(&j, &t);
            }
        }
    }
    if (conv->kind == DTF_CONV_FILTER_GRAD)
        move_filter(&j);
}
