// ONNX's GridSample, in two dimensions: each cell of the result is a weighted sum of the cells around a place in an
// image, its taps. The gradient reaches the places through the weights.
#include "import/onnx/node.h"
#include "ops/compose.h"

enum { LINEAR, NEAREST };
enum { ZEROS, BORDER, REFLECTION };

typedef struct {
    dtf_builder *b;
    int method, padding;
    bool aligns_corners;
} sampling;

typedef struct {
    dtf_output index, weight;
} tap;

static dtf_output within(dtf_builder *b, dtf_output places, const dtf_size *size) {
    return dtf_build(b, "Clip", NULL, places, dtf_build_number(b, 0, dtf_spec_of(places).dtype),
                     dtf_build_size(b, dtf_size_linear(b, size, 1, -1), dtf_spec_of(places).dtype));
}

// In cells, from the grid's coordinates, in which the image goes from -1 to 1.
static dtf_output places_of(const sampling *s, dtf_output coordinates, const dtf_size *size) {
    dtf_builder *b = s->b;
    dtf_output halves = dtf_build_by_number(b, "Add", coordinates, 1);
    if (s->padding == REFLECTION) {
        dtf_output turns = dtf_build(b, "Round", NULL, dtf_build_by_number(b, "Div", halves, 4));
        halves = dtf_build(b, "Abs", NULL, dtf_build_binary(b, "Sub", halves, dtf_build_by_number(b, "Mul", turns, 4)));
    }
    dtf_output places =
        dtf_build_by_size(b, "Mul", halves, dtf_size_linear(b, size, 0.5, s->aligns_corners ? -0.5 : 0));
    places = s->aligns_corners ? places : dtf_build_by_number(b, "Sub", places, 0.5);
    return s->padding == ZEROS ? places : within(b, places, size);
}

// One outside the image has no weight.
static tap tap_at(dtf_builder *b, dtf_output cell, dtf_output weight, const dtf_size *size) {
    dtf_output wanted = dtf_build_cast(b, cell, DTF_INT64), index = within(b, wanted, size);
    return (tap){index, dtf_build(b, "Select", NULL, dtf_build_binary(b, "Equal", wanted, index), weight,
                                  dtf_build_scalar(b, 0))};
}

// Along one axis. Gives their number.
static int find_taps(const sampling *s, dtf_output grid, int coordinate, const dtf_size *size, tap taps[2]) {
    dtf_builder *b = s->b;
    dtf_output one = dtf_build_scalar(b, 1);
    dtf_output places =
        places_of(s, dtf_build_slice(b, grid, 3, dtf_size_number(b, coordinate), dtf_size_number(b, 1), 1), size);
    if (s->method == NEAREST) {
        taps[0] = tap_at(b, dtf_build(b, "Round", NULL, places), one, size);
        return 1;
    }
    dtf_output before = dtf_build(b, "Floor", NULL, places), beyond = dtf_build_binary(b, "Sub", places, before);
    taps[0] = tap_at(b, before, dtf_build_binary(b, "Sub", one, beyond), size);
    taps[1] = tap_at(b, dtf_build_binary(b, "Add", before, one), beyond, size);
    return 2;
}

// Of [batch, height × width, channels], at indexes of [batch, rows, columns, 1].
static dtf_output cells_at(dtf_builder *b, dtf_output cells, dtf_output indexes) {
    dtf_sizes shape = dtf_sizes_of(b, indexes);
    dtf_sizes flat = {3, {shape.of[0], dtf_sizes_span(b, &shape, 1, 3), dtf_size_number(b, 1)}};
    shape.of[3] = dtf_size_of(b, cells, 2);
    indexes = dtf_build_widen(b, dtf_build_reshape(b, indexes, &flat), 2, shape.of[3]);
    return dtf_build_reshape(b, dtf_build(b, "TakeAlong", dtf_axis_attrs(1), cells, indexes), &shape);
}

static void grid_sample(dtf_onnx_node *node) {
    static const char *const methods[] = {"linear", "nearest", "bilinear", NULL}; // the last is the first's old name
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    dtf_builder *b = node->builder;
    sampling s = {b, dtf_onnx_choice(node, "mode", methods) == NEAREST ? NEAREST : LINEAR,
                  dtf_onnx_choice(node, "padding_mode", paddings), dtf_onnx_int(node, "align_corners", 0) != 0};
    dtf_output x = dtf_onnx_input(node, 0), grid = dtf_onnx_input(node, 1), sum = {0};
    dtf_sizes shape = dtf_sizes_of(b, x);
    if (shape.rank != 4 || dtf_onnx_rank(node, 1) != 4 || dtf_spec_of(grid).shape.dims[3] != 2)
        dtf_onnx_refuse(node, "other than 2 spatial axes");
    dtf_sizes flat = {3, {shape.of[0], dtf_sizes_span(b, &shape, 2, 4), shape.of[1]}};
    dtf_output cells = dtf_build_reshape(b, dtf_build_move_axis(b, x, 1, 3), &flat);
    tap columns[2], rows[2];
    int count = find_taps(&s, grid, 0, shape.of[3], columns);
    (void)find_taps(&s, grid, 1, shape.of[2], rows);
    for (int i = 0; i < count * count; i++) {
        tap row = rows[i / count], column = columns[i % count];
        dtf_output index =
            dtf_build_binary(b, "Add", dtf_build_by_size(b, "Mul", row.index, shape.of[3]), column.index);
        dtf_output term = dtf_build_binary(b, "Mul", cells_at(b, cells, index),
                                           dtf_build_binary(b, "Mul", row.weight, column.weight));
        sum = i ? dtf_build_binary(b, "Add", sum, term) : term;
    }
    dtf_onnx_give(node, 0, dtf_build_move_axis(b, sum, 3, 1));
}

const dtf_onnx_op dtf_onnx_sampling_ops[] = {
    {"GridSample", grid_sample, 2, .max_inputs = 2},
    {0},
};
