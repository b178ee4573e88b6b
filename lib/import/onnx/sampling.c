// ONNX's GridSample, in two dimensions.
#include "import/onnx/node.h"
#include "import/taps.h"
#include "ops/compose.h"

enum { LINEAR, NEAREST };
enum { ZEROS, BORDER, REFLECTION };

typedef struct {
    dtf_builder *b;
    int method, padding;
    bool aligns_corners;
} sampling;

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
    return s->padding == ZEROS ? places : dtf_build_within(b, places, size);
}

static dtf_taps find_taps(const sampling *s, dtf_output grid, int coordinate, const dtf_size *size) {
    dtf_builder *b = s->b;
    dtf_output places =
        places_of(s, dtf_build_slice(b, grid, 3, dtf_size_number(b, coordinate), dtf_size_number(b, 1), 1), size);
    return s->method == NEAREST ? dtf_single_taps(b, dtf_build(b, "Round", NULL, places), size)
                                : dtf_linear_taps(b, places, size);
}

static void grid_sample(dtf_onnx_node *node) {
    static const char *const methods[] = {"linear", "nearest", "bilinear", NULL}; // the last is the first's old name
    static const char *const paddings[] = {"zeros", "border", "reflection", NULL};
    dtf_builder *b = node->builder;
    sampling s = {b, dtf_onnx_choice(node, "mode", methods) == NEAREST ? NEAREST : LINEAR,
                  dtf_onnx_choice(node, "padding_mode", paddings), dtf_onnx_int(node, "align_corners", 0) != 0};
    dtf_output x = dtf_onnx_input(node, 0), grid = dtf_onnx_input(node, 1);
    dtf_sizes shape = dtf_sizes_of(b, x);
    if (shape.rank != 4 || dtf_onnx_rank(node, 1) != 4 || dtf_spec_of(grid).shape.dims[3] != 2)
        dtf_onnx_refuse(node, "other than 2 spatial axes");
    if (b->status)
        return;
    dtf_taps columns = find_taps(&s, grid, 0, shape.of[3]), rows = find_taps(&s, grid, 1, shape.of[2]);
    dtf_output y = dtf_build_sampled(b, dtf_build_move_axis(b, x, 1, 3), &rows, &columns);
    dtf_onnx_give(node, 0, dtf_build_move_axis(b, y, 3, 1));
}

const dtf_onnx_op dtf_onnx_sampling_ops[] = {
    {"GridSample", grid_sample, 2, .max_inputs = 2},
    {0},
};
