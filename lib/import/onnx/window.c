// ONNX's convolutions, pools and Resize. Their channels come first and dtf's last, so each stands between two
// Transposes, most of which cancel later (import/layouts.h). A sequence is an image of one row.
#include <math.h>

#include "import/onnx/node.h"
#include "import/windows.h"
#include "ops/resize.h"

static const char *const auto_pads[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};
enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

// Arrays are [height, width].
typedef struct {
    int axes; // 1 or 2
    int auto_pad;
    int64_t strides[2], dilations[2], before[2], after[2];
} window;

// Of a list that has `lists` numbers for each axis, the run with the index `which`.
static void read_pair(dtf_onnx_node *node, const window *w, const char *name, int which, int lists, int64_t fallback,
                      int64_t pair[2]) {
    dtf_ints written = dtf_onnx_ints(node, name);
    if (written.given && written.count != lists * w->axes)
        dtf_onnx_refuse(node, "its \"%s\" has %d numbers for %d axes", name, written.count, w->axes);
    pair[0] = pair[1] = fallback;
    for (int i = 0; written.given && i < w->axes; i++)
        pair[2 - w->axes + i] = written.values[which * w->axes + i];
}

static window read_window(dtf_onnx_node *node) {
    int axes = dtf_onnx_rank(node, 0) - 2;
    if (axes != 1 && axes != 2)
        dtf_onnx_refuse(node, "%d spatial axes", axes);
    window w = {.axes = axes == 1 ? 1 : 2, .auto_pad = dtf_onnx_choice(node, "auto_pad", auto_pads)};
    read_pair(node, &w, "strides", 0, 1, 1, w.strides);
    read_pair(node, &w, "dilations", 0, 1, 1, w.dilations);
    read_pair(node, &w, "pads", 0, 2, 0, w.before);
    read_pair(node, &w, "pads", 1, 2, 0, w.after);
    return w;
}

static json_t *window_attrs(const window *w) {
    const char *same = w->auto_pad == SAME_UPPER ? "SAME" : w->auto_pad > SAME_UPPER ? "SAME_LOWER" : NULL;
    return dtf_window_attrs(w->strides, w->dilations, same, w->auto_pad == EXPLICIT ? w->before : NULL, w->after);
}

static dtf_output as_images(dtf_onnx_node *node, const window *w, dtf_output x) {
    x = dtf_build_move_axis(node->builder, x, 1, w->axes + 1);
    return w->axes == 1 ? dtf_build_unsqueeze(node->builder, x, 1) : x;
}

static void give_images(dtf_onnx_node *node, const window *w, dtf_output y, dtf_output bias) {
    y = w->axes == 1 ? dtf_build_squeeze(node->builder, y, 1) : y;
    y = bias.node ? dtf_onnx_apply(node, "BiasAdd", y, bias) : y;
    dtf_onnx_give(node, 0, dtf_build_move_axis(node->builder, y, w->axes + 1, 1));
}

static dtf_output filter_of(dtf_onnx_node *node, const window *w) {
    (void)dtf_onnx_attribute(node, "kernel_shape"); // the filter's own
    return w->axes == 1 ? dtf_build_unsqueeze(node->builder, dtf_onnx_input(node, 1), 2) : dtf_onnx_input(node, 1);
}

static void convolve(dtf_onnx_node *node, const window *w, dtf_output filter, json_t *attrs) {
    json_object_set_new(attrs, "groups", json_integer(dtf_onnx_int(node, "group", 1)));
    json_object_set_new(attrs, "filter_layout", json_string("OIHW"));
    dtf_output y = dtf_build(node->builder, node->op, attrs, as_images(node, w, dtf_onnx_input(node, 0)), filter);
    give_images(node, w, y, dtf_onnx_input(node, 2));
}

static void conv(dtf_onnx_node *node) {
    window w = read_window(node);
    convolve(node, &w, filter_of(node, &w), window_attrs(&w));
}

// A wanted size is reached by cropping both ends, or by adding to the far one.
static void conv_transpose(dtf_onnx_node *node) {
    window w = read_window(node);
    dtf_output filter = filter_of(node, &w);
    int64_t added[2], wanted[2];
    read_pair(node, &w, "output_padding", 0, 1, 0, added);
    read_pair(node, &w, "output_shape", 0, 1, 0, wanted);
    for (int axis = 2 - w.axes; axis < 2 && !dtf_onnx_is_refused(node); axis++) {
        double in = (double)dtf_spec_of(dtf_onnx_input(node, 0)).shape.dims[axis + w.axes];
        double size = (double)dtf_spec_of(filter).shape.dims[2 + axis], stride = (double)w.strides[axis];
        if (!wanted[axis] && w.auto_pad < SAME_UPPER)
            continue;
        double excess = (double)added[axis] + (size - 1) * (double)w.dilations[axis] + 1 - stride;
        excess += wanted[axis] ? in * stride - (double)wanted[axis] : 0;
        if (size < 0 || (wanted[axis] && in < 0) || fabs(excess) > INT32_MAX) {
            dtf_onnx_refuse(node, "an \"output_shape\" for sizes that the data decides");
            break;
        }
        int64_t cropped = (int64_t)fmax(excess, 0);
        added[axis] += cropped - (int64_t)excess;
        w.before[axis] = w.auto_pad == SAME_UPPER ? cropped / 2 : cropped - cropped / 2;
        w.after[axis] = cropped - w.before[axis];
    }
    w.auto_pad = EXPLICIT;
    json_t *attrs = window_attrs(&w);
    json_object_set_new(attrs, "output_padding", dtf_pair_json(added));
    convolve(node, &w, filter, attrs);
}

static void pool(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    window w = read_window(node);
    int64_t size[2];
    read_pair(node, &w, "kernel_shape", 0, 1, 1, size);
    (void)dtf_onnx_attribute(node, "storage_order"); // of the indexes, which dtf does not give
    json_t *attrs = window_attrs(&w);
    json_object_set_new(attrs, "ksize", dtf_pair_json(size));
    json_object_set_new(attrs, "ceil_mode",
                        json_boolean(dtf_onnx_int(node, "ceil_mode", 0) && w.auto_pad < SAME_UPPER));
    if (dtf_onnx_int(node, "count_include_pad", 0))
        json_object_set_new(attrs, "count_padding", json_true());
    if (strcmp(node->op, "AvgPool") == 0 && json_object_get(attrs, "dilations"))
        dtf_onnx_refuse(node, "dilations");
    dtf_output x = dtf_onnx_input(node, 0),
               y = dtf_build(b, node->op, attrs, as_images(node, &w, dtf_build_cast(b, x, DTF_FLOAT32)));
    give_images(node, &w, dtf_build_cast(b, y, dtf_spec_of(x).dtype), (dtf_output){0});
}

static dtf_resize_options read_resize_options(dtf_onnx_node *node) {
    static const char *const methods[] = {"nearest", "linear", "cubic", NULL};
    static const char *const coordinates[] = {"half_pixel", "pytorch_half_pixel",   "align_corners",
                                              "asymmetric", "tf_half_pixel_for_nn", "half_pixel_symmetric",
                                              NULL};
    static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", NULL};
    (void)dtf_onnx_choice(node, "keep_aspect_ratio_policy", (const char *const[]){"stretch", NULL});
    (void)dtf_onnx_attribute(node, "extrapolation_value"); // only for coordinates that dtf lacks
    if (dtf_onnx_int(node, "antialias", 0) || node->opset < 11)
        dtf_onnx_refuse(node, node->opset < 11 ? "its form before opset 11" : "antialias");
    return (dtf_resize_options){
        (dtf_resize_method)dtf_onnx_choice(node, "mode", methods),
        (dtf_resize_coordinates)dtf_onnx_choice(node, "coordinate_transformation_mode", coordinates),
        (dtf_resize_rounding)dtf_onnx_choice(node, "nearest_mode", roundings),
        dtf_onnx_real(node, "cubic_coeff_a", -0.75),
        dtf_onnx_int(node, "exclude_outside", 0) != 0,
        DTF_AS_ONNX_RUNTIME};
}

static void resize(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_resize_options options = read_resize_options(node);
    dtf_size_list scales = dtf_onnx_known(node, 2, "scales"), sizes = dtf_onnx_known(node, 3, "sizes");
    dtf_ints axes = dtf_onnx_ints(node, "axes");
    int rank = dtf_onnx_rank(node, 0), count = axes.given ? axes.count : rank;
    if ((sizes.count ? sizes.count : scales.count) != count)
        dtf_onnx_refuse(node, "it needs a size or a scale for each of %d axes", count);
    int channels = DTF_MIN(1, rank - 1);
    dtf_output x = dtf_build_move_axis(b, dtf_onnx_input(node, 0), channels, rank - 1);
    for (int i = 0; i < count && !dtf_onnx_is_refused(node); i++) {
        int axis = dtf_onnx_axis(node, axes.given ? axes.values[i] : i, rank);
        axis = axis == channels ? rank - 1 : axis - (axis > channels);
        double scale = 0;
        if (!sizes.count && !(dtf_size_is_number(scales.of[i], &scale) && scale > 0 && isfinite(scale)))
            dtf_onnx_refuse(node, "its \"scales\" must be numbers above 0, and not follow from the data's sizes");
        const dtf_size *own = dtf_size_of(b, x, axis);
        const dtf_size *size =
            sizes.count ? sizes.of[i] : dtf_size_floor(b, dtf_size_float32(b, dtf_size_linear(b, own, scale, 0)));
        bool stays = dtf_sizes_match(size, own) && (scale == 0 || scale == 1);
        x = stays ? x : dtf_build_resize(b, x, axis, size, scale, &options);
    }
    dtf_onnx_give(node, 0, dtf_build_move_axis(b, x, rank - 1, channels));
}

const dtf_onnx_op dtf_onnx_window_ops[] = {
    {"Conv", conv, 2, 3, .op = "Conv2D"},   {"ConvTranspose", conv_transpose, 2, 3, .op = "Conv2DTranspose"},
    {"MaxPool", pool, 1, .max_inputs = 1},  {"AveragePool", pool, 1, 1, .op = "AvgPool"},
    {"Resize", resize, 1, .max_inputs = 4}, {0},
};
