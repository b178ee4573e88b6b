// What Keras' layers augment images with. A projective transform rotates, zooms, shears and shifts them.
#include "import/taps.h"
#include "import/tensorflow/node.h"
#include "ops/compose.h"

enum { IMAGES, TRANSFORMS, OUTPUT_SHAPE, FILL_VALUE };
enum { CONSTANT, REFLECT, WRAP, NEAREST };

typedef struct {
    dtf_builder *b;
    dtf_output transforms; // [batch, 1, 1, 8]
    dtf_output x, y;       // of the result's cells
    int fill_mode;
    bool is_linear;
} warp;

static dtf_output coefficient(const warp *w, int index) {
    return dtf_build_slice(w->b, w->transforms, 3, dtf_size_number(w->b, index), dtf_size_number(w->b, 1), 1);
}

// a × x + b × y + offset, with the coefficients from `first` on.
static dtf_output plane(const warp *w, int first, dtf_output offset) {
    dtf_output across = dtf_build_binary(w->b, "Mul", coefficient(w, first), w->x);
    dtf_output down = dtf_build_binary(w->b, "Mul", coefficient(w, first + 1), w->y);
    return dtf_build_binary(w->b, "Add", dtf_build_binary(w->b, "Add", across, down), offset);
}

static dtf_output reflected(dtf_builder *b, dtf_output places, const dtf_size *size) {
    places = dtf_build_by_size(b, "Mod", places, dtf_size_linear(b, size, 2, 0));
    dtf_output back = dtf_build_by_size(b, "Add", dtf_build(b, "Neg", NULL, places), dtf_size_linear(b, size, 2, -1));
    return dtf_build(b, "Select", NULL, dtf_build_by_size(b, "Less", places, size), places, back);
}

// TensorFlow counts the turns in lengths of size - 1, and takes off lengths of size.
static dtf_output wrapped(dtf_builder *b, dtf_output places, const dtf_size *size) {
    const dtf_size *last = dtf_size_max(b, dtf_size_linear(b, size, 1, -1), dtf_size_number(b, 1));
    dtf_output turns =
        dtf_build(b, "Floor", NULL, dtf_build_by_size(b, "Div", dtf_build(b, "Abs", NULL, places), last));
    dtf_output raised =
        dtf_build_binary(b, "Add", places, dtf_build_by_size(b, "Mul", dtf_build_by_number(b, "Add", turns, 1), size));
    dtf_output lowered = dtf_build_binary(b, "Sub", places, dtf_build_by_size(b, "Mul", turns, size));
    dtf_output others = dtf_build(b, "Select", NULL, dtf_build_by_size(b, "Greater", places, last), lowered, places);
    return dtf_build(b, "Select", NULL, dtf_build_by_number(b, "Less", places, 0), raised, others);
}

// Halves go away from 0.
static dtf_output rounded(dtf_builder *b, dtf_output x) {
    dtf_output size = dtf_build(b, "Floor", NULL, dtf_build_by_number(b, "Add", dtf_build(b, "Abs", NULL, x), 0.5));
    return dtf_build_binary(b, "Mul", dtf_build(b, "Sign", NULL, x), size);
}

static dtf_taps find_taps(const warp *w, int first, dtf_output depth, const dtf_size *size) {
    dtf_builder *b = w->b;
    dtf_output places = dtf_build_binary(b, "Div", plane(w, first, coefficient(w, first + 2)), depth);
    places = w->fill_mode == REFLECT ? reflected(b, places, size)
             : w->fill_mode == WRAP  ? wrapped(b, places, size)
                                     : places;
    places = w->fill_mode == CONSTANT ? places : dtf_build_within(b, places, size);
    return w->is_linear ? dtf_linear_taps(b, places, size) : dtf_single_taps(b, rounded(b, places), size);
}

static dtf_output cell_numbers(dtf_builder *b, const dtf_size *count, int axis) {
    return dtf_build_along(b, dtf_build_cast(b, dtf_build_range(b, count), DTF_FLOAT32), 4, axis);
}

static void transform(dtf_tf_node *node) {
    static const char *const fill_modes[] = {"CONSTANT", "REFLECT", "WRAP", "NEAREST", NULL};
    static const char *const methods[] = {"NEAREST", "BILINEAR", NULL};
    dtf_builder *b = node->builder;
    warp w = {b, dtf_tf_input(node, TRANSFORMS), .fill_mode = dtf_tf_choice(node, "fill_mode", fill_modes),
              .is_linear = dtf_tf_choice(node, "interpolation", methods)};
    dtf_output images = dtf_tf_input(node, IMAGES);
    dtf_sizes from = dtf_sizes_of(b, images), to = dtf_tf_known(node, shape, OUTPUT_SHAPE, "output_shape");
    if (from.rank != 4 || to.rank != 2 || dtf_spec_of(images).dtype != DTF_FLOAT32 ||
        dtf_tf_rank(node, TRANSFORMS) != 2 || dtf_spec_of(w.transforms).shape.dims[1] != 8)
        dtf_tf_refuse(node, "it needs a batch of real images, and transforms of 8 numbers");
    if (dtf_tf_is_refused(node))
        return;
    w.transforms = dtf_build_widen(b, w.transforms, 0, from.of[0]);
    w.transforms = dtf_build_unsqueeze(b, dtf_build_unsqueeze(b, w.transforms, 1), 1);
    w.y = cell_numbers(b, to.of[0], 1);
    w.x = cell_numbers(b, to.of[1], 2);
    dtf_output depth = plane(&w, 6, dtf_build_scalar(b, 1));
    dtf_taps columns = find_taps(&w, 0, depth, from.of[2]), rows = find_taps(&w, 3, depth, from.of[1]);
    dtf_output fill = node->input_count > FILL_VALUE ? dtf_tf_input(node, FILL_VALUE) : dtf_build_scalar(b, 0);
    dtf_output y = dtf_build_sampled(b, dtf_tf_apply(node, "Sub", images, fill), &rows, &columns);
    y = dtf_tf_apply(node, "Add", y, fill);
    y = dtf_tf_apply(node, "Select", dtf_build_by_number(b, "Equal", depth, 0), fill, y);
    json_t *attrs = json_pack("{s:s}", "message",
                              "TensorFlow's gradient of a projective transform is a guess, which dtf does not repeat; "
                              "freeze the variables before it");
    dtf_tf_give(node, 0, dtf_build(b, "PreventGradient", attrs, y));
}

static void adjust_contrast(dtf_tf_node *node) {
    dtf_output x = dtf_tf_input(node, IMAGES);
    dtf_output mean = dtf_build(node->builder, "Mean", json_pack("{s:[ii], s:b}", "axis", -3, -2, "keepdims", true), x);
    dtf_output deviations = dtf_tf_apply(node, "Mul", dtf_tf_apply(node, "Sub", x, mean), dtf_tf_input(node, 1));
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Add", deviations, mean));
}

const dtf_tf_op dtf_tf_augmentation_ops[] = {
    {"AdjustContrastv2", adjust_contrast, 2, .max_inputs = 2},
    {"ImageProjectiveTransformV2", transform, 3, .max_inputs = 3},
    {"ImageProjectiveTransformV3", transform, 4, .max_inputs = 4},
    {0},
};
