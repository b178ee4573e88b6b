// Convolutions, pools, and the other ops on images.
#include <math.h>

#include "import/tensorflow/images.h"
#include "import/windows.h"
#include "ops/arrange.h"
#include "ops/blocks.h"
#include "ops/resize.h"

static const char *const paddings[] = {"VALID", "SAME", "EXPLICIT", NULL};
enum { VALID, SAME, EXPLICIT };

// Arrays are [height, width].
typedef struct {
    int padding;
    int64_t strides[2], dilations[2], before[2], after[2];
} window;

// Of a list with `each` numbers for each of the four axes, the one with the index `which` for the height and the width.
// The batch and the channels must have `neutral`.
static void take_pair(dtf_tf_node *node, const char *name, dtf_ints list, int which, int each, int64_t neutral,
                      int64_t pair[2]) {
    int height = dtf_tf_has_channels_first(node) ? 2 : 1;
    pair[0] = pair[1] = neutral;
    if (list.count && list.count != 4 * each)
        dtf_tf_refuse(node, "%d numbers in its \"%s\"", list.count, name);
    for (int axis = 0; list.count == 4 * each && axis < 4; axis++) {
        int64_t number = list.values[axis * each + which];
        if (number < neutral || number > INT32_MAX)
            dtf_tf_refuse(node, "the number %lld in its \"%s\"", (long long)number, name);
        else if (axis == height || axis == height + 1)
            pair[axis - height] = number;
        else if (number != neutral)
            dtf_tf_refuse(node, "\"%s\" along the batch or the channels", name);
    }
}

static void read_pair(dtf_tf_node *node, const char *name, int64_t pair[2]) {
    take_pair(node, name, dtf_tf_ints(node, name), 0, 1, 1, pair);
}

static window read_window(dtf_tf_node *node) {
    window w = {.padding = dtf_tf_choice(node, "padding", paddings)};
    read_pair(node, "strides", w.strides);
    read_pair(node, "dilations", w.dilations);
    take_pair(node, "explicit_paddings", dtf_tf_ints(node, "explicit_paddings"), 0, 2, 0, w.before);
    take_pair(node, "explicit_paddings", dtf_tf_ints(node, "explicit_paddings"), 1, 2, 0, w.after);
    return w;
}

static json_t *window_attrs(const window *w) {
    return dtf_window_attrs(w->strides, w->dilations, w->padding == SAME ? "SAME" : NULL,
                            w->padding == EXPLICIT ? w->before : NULL, w->after);
}

static dtf_output as_images(dtf_tf_node *node, dtf_output x) {
    if (dtf_spec_of(x).shape.rank != 4)
        dtf_tf_refuse(node, "images of rank %d", dtf_spec_of(x).shape.rank);
    return dtf_tf_to_channels_last(node, x);
}

static void give_images(dtf_tf_node *node, dtf_output y) {
    dtf_tf_give(node, 0, dtf_tf_from_channels_last(node, y));
}

// --- Convolutions

// A filter that is for fewer channels than the images have makes groups of them.
static json_t *with_groups(json_t *attrs, double channels, dtf_output filter) {
    double each = (double)dtf_spec_of(filter).shape.dims[2];
    if (each > 0 && channels > each)
        json_object_set_new(attrs, "groups", json_integer((json_int_t)fmin(channels / each, INT32_MAX)));
    return attrs;
}

static dtf_output convolved(dtf_tf_node *node, const window *w, dtf_output x) {
    dtf_builder *b = node->builder;
    dtf_output images = as_images(node, x), filter = dtf_tf_input(node, 1);
    dtf_sizes shape = dtf_sizes_of(b, filter);
    int64_t channels = dtf_spec_of(images).shape.dims[3];
    if (dtf_tf_is(node->place.vertex, "DepthwiseConv2dNative") && shape.rank == 4) {
        channels = dtf_spec_of(filter).shape.dims[2];
        shape.of[3] = dtf_sizes_span(b, &shape, 2, 4);
        shape.of[2] = dtf_size_number(b, 1);
        filter = dtf_build_reshape(b, filter, &shape);
    }
    json_t *attrs = with_groups(window_attrs(w), (double)channels, filter);
    return dtf_tf_from_channels_last(node, dtf_build(b, "Conv2D", attrs, images, filter));
}

static void conv(dtf_tf_node *node) {
    window w = read_window(node);
    dtf_tf_give(node, 0, convolved(node, &w, dtf_tf_input(node, 0)));
}

// The wanted size lies within what all the windows cover, or less than a stride beyond it. Where the difference is no
// number, the op gives the most that it could be, and that is cut.
static void conv_transpose(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    window w = read_window(node), own = w;
    dtf_sizes wanted = dtf_tf_known(node, shape, 0, "input_sizes");
    dtf_output filter = dtf_tf_input(node, 1), x = as_images(node, dtf_tf_input(node, 2));
    if (wanted.rank != 2 && wanted.rank != 4) {
        dtf_tf_refuse(node, "%d numbers in its \"input_sizes\"", wanted.rank);
        return;
    }
    bool first = dtf_tf_has_channels_first(node);
    const dtf_size *const *sizes = wanted.of + (wanted.rank == 2 ? 0 : 1 + first), *begins[2] = {0};
    int64_t added[2];
    own.padding = EXPLICIT;
    for (int axis = 0; axis < 2; axis++) {
        double stride = (double)w.strides[axis], dilation = (double)w.dilations[axis], excess, start;
        const dtf_size *covered =
            dtf_size_sum(b, dtf_size_linear(b, dtf_size_of(b, x, 1 + axis), stride, -stride),
                         dtf_size_linear(b, dtf_size_of(b, filter, axis), dilation, 1 - dilation));
        const dtf_size *surplus = dtf_size_difference(b, covered, sizes[axis]);
        const dtf_size *before =
            w.padding == SAME
                ? dtf_size_quotient(b, dtf_size_max(b, surplus, dtf_size_number(b, 0)), dtf_size_number(b, 2))
                : dtf_size_number(b, (double)w.before[axis]);
        if (!dtf_size_is_number(surplus, &excess) || !dtf_size_is_number(before, &start)) {
            begins[axis] = before;
            start = 0;
            excess = 1 - stride;
        } else if (excess - start <= -stride || excess > INT32_MAX) {
            dtf_tf_refuse(node, "\"input_sizes\" that no such convolution would take");
            return;
        }
        own.before[axis] = (int64_t)start;
        own.after[axis] = (int64_t)fmax(excess - start, 0);
        added[axis] = (int64_t)fmax(start - excess, 0);
    }
    double channels = 0;
    if (wanted.rank == 4 && !dtf_size_is_number(wanted.of[first ? 1 : 3], &channels))
        channels = 0;
    json_t *attrs = with_groups(window_attrs(&own), channels, filter);
    json_object_set_new(attrs, "output_padding", dtf_pair_json(added));
    dtf_output y = dtf_build(b, "Conv2DTranspose", attrs, x, filter);
    for (int axis = 0; axis < 2; axis++)
        y = begins[axis] ? dtf_build_slice(b, y, 1 + axis, begins[axis], sizes[axis], 1) : y;
    give_images(node, y);
}

// --- Blocks. TensorFlow dilates a convolution by putting it between SpaceToBatchND and BatchToSpaceND.

// The inputs 1 and 2 of either op: the block, and [before, after] for each of its axes.
typedef struct {
    dtf_ints block;
    dtf_elements margins;
} blocks;

static blocks read_blocks(dtf_tf_node *node, dtf_tf_place place) {
    dtf_output block = dtf_tf_tensor_at(node, dtf_tf_source(place, 1)),
               margins = dtf_tf_tensor_at(node, dtf_tf_source(place, 2));
    blocks found = {.block = dtf_known_ints(node->knowledge, block, "block_shape")};
    dtf_size_list list = dtf_known_list(node->knowledge, margins, "paddings or crops");
    if (list.count != 2 * found.block.count)
        dtf_tf_refuse(node, "%d paddings or crops for %d axes", list.count, found.block.count);
    found.margins = list.of;
    return dtf_tf_is_refused(node) ? (blocks){0} : found;
}

// Pads by the margins, or with a `sign` of -1 crops by them.
static dtf_output with_margins(dtf_builder *b, dtf_output x, const blocks *given, int sign) {
    dtf_elements margins = given->margins;
    for (int axis = 1; axis <= given->block.count; axis++, margins += 2)
        x = dtf_build_pad(b, x, axis, dtf_size_linear(b, margins[0], sign, 0), dtf_size_linear(b, margins[1], sign, 0),
                          DTF_PAD_CONSTANT, (dtf_output){0});
    return x;
}

static void space_to_batch(dtf_tf_node *node) {
    blocks given = read_blocks(node, node->place);
    dtf_output padded = with_margins(node->builder, dtf_tf_input(node, 0), &given, 1);
    dtf_tf_give(node, 0, dtf_build_space_to_batch(node->builder, padded, &given.block));
}

// The node that gives another's first input, if it has one of these ops and nothing has taken its place; or nowhere.
static dtf_tf_place behind(dtf_tf_place place, const char *ops) {
    dtf_tf_place source = dtf_tf_origin(dtf_tf_source(place, 0));
    bool is = source.vertex && dtf_tf_is_among(source.vertex->op, ops) && !dtf_tf_is_evaluated(source);
    return is ? source : (dtf_tf_place){0};
}

// A sequence is convolved as an image of one row. Whether these two nodes make it one, and a sequence again.
static bool adds_row(dtf_tf_node *node, dtf_tf_place expand, dtf_tf_place squeeze, int row) {
    const Tf__Value *dropped = dtf_tf_find_attribute(squeeze.vertex->proto, "squeeze_dims");
    double added;
    return dropped && dropped->kind_case == TF__VALUE__KIND_LIST && dropped->list->n_ints == 1 &&
           (dropped->list->ints[0] == row || dropped->list->ints[0] == row - 4) &&
           dtf_fixed_number(node->knowledge, dtf_tf_tensor_at(node, dtf_tf_source(expand, 1)), &added) &&
           (added == row || added == row - 4);
}

// The three nodes as one convolution; or "none" if they are something else.
static dtf_output dilated(dtf_tf_node *node, const blocks *crops) {
    dtf_builder *b = node->builder;
    dtf_tf_place squeeze = behind(node->place, "Squeeze");
    dtf_tf_place middle = behind(squeeze.vertex ? squeeze : node->place, "Conv2D DepthwiseConv2dNative");
    dtf_tf_place expand = squeeze.vertex ? behind(middle, "ExpandDims") : middle;
    dtf_tf_place start = behind(expand, "SpaceToBatchND");
    if (!start.vertex || !middle.vertex)
        return (dtf_output){0};
    DTF_AUTO_FREE bool *asked = DTF_NEW_ARRAY(bool, middle.vertex->proto->n_attributes + 1);
    dtf_tf_node inner = {b, node->knowledge, node->model, middle, .input_count = 2, .asked = asked};
    window w = read_window(&inner);
    blocks pads = read_blocks(node, start);
    int first = dtf_tf_has_channels_first(&inner), axes = squeeze.vertex ? 1 : 2;
    bool is = w.padding == VALID && w.strides[0] * w.strides[1] == 1 && w.dilations[0] * w.dilations[1] == 1 &&
              pads.block.count == first + axes && crops->block.count == first + axes &&
              (axes == 2 || adds_row(node, expand, squeeze, 1 + first));
    const dtf_size *margins[6];
    for (int i = 0; is && i < 2 * (first + axes); i++) {
        int64_t cells = pads.block.values[i / 2];
        margins[i] = dtf_size_difference(b, pads.margins[i], crops->margins[i]);
        is = cells == crops->block.values[i / 2];
        if (i / 2 < first)
            is &= cells == 1 && dtf_size_is(pads.margins[i], 0) && dtf_size_is(margins[i], 0);
        else
            w.dilations[2 - axes + i / 2 - first] = cells;
    }
    if (!is)
        return (dtf_output){0};
    pads.margins = margins;
    dtf_output x = with_margins(b, dtf_tf_tensor_at(node, dtf_tf_source(start, 0)), &pads, 1);
    dtf_output y = convolved(&inner, &w, axes == 1 ? dtf_build_unsqueeze(b, x, 1 + first) : x);
    node->needs_gap |= inner.needs_gap;
    return axes == 1 ? dtf_build_squeeze(b, y, 1 + first) : y;
}

static void batch_to_space(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    blocks given = read_blocks(node, node->place);
    dtf_output y = dilated(node, &given);
    if (!y.node)
        y = with_margins(b, dtf_build_batch_to_space(b, dtf_tf_input(node, 0), &given.block), &given, -1);
    dtf_tf_give(node, 0, y);
}

static void depth_and_space(dtf_tf_node *node) {
    json_t *attrs = json_pack("{s:I}", "block", (json_int_t)dtf_tf_int(node, "block_size", 0));
    give_images(node, dtf_build(node->builder, node->op, attrs, as_images(node, dtf_tf_input(node, 0))));
}

static void extract_patches(dtf_tf_node *node) {
    window w = read_window(node);
    int64_t sizes[2], rates[2];
    read_pair(node, "ksizes", sizes);
    read_pair(node, "rates", rates);
    dtf_output x = as_images(node, dtf_tf_input(node, 0));
    for (int axis = 1; axis >= 0; axis--)
        x = dtf_build_patches(node->builder, x, 1 + axis,
                              (dtf_patch_window){sizes[axis], w.strides[axis], rates[axis], w.padding == SAME});
    give_images(node, x);
}

// --- Pools and resizing

static void pool(dtf_tf_node *node) {
    window w = read_window(node);
    int64_t size[2];
    if (node->input_count == 3) {
        take_pair(node, "ksize", dtf_tf_known(node, ints, 1, "ksize"), 0, 1, 1, size);
        take_pair(node, "strides", dtf_tf_known(node, ints, 2, "strides"), 0, 1, 1, w.strides);
    } else {
        read_pair(node, "ksize", size);
    }
    json_t *attrs = window_attrs(&w);
    json_object_set_new(attrs, "ksize", dtf_pair_json(size));
    give_images(node, dtf_build(node->builder, node->op, attrs, as_images(node, dtf_tf_input(node, 0))));
}

static void resize(dtf_tf_node *node, dtf_resize_method method) {
    bool corners = dtf_tf_flag(node, "align_corners", false), centres = dtf_tf_flag(node, "half_pixel_centers", false);
    dtf_resize_coordinates by_centres = method == DTF_RESIZE_NEAREST ? DTF_TF_HALF_PIXEL : DTF_HALF_PIXEL;
    dtf_resize_options options = {method,
                                  corners   ? DTF_ALIGN_CORNERS
                                  : centres ? by_centres
                                            : DTF_ASYMMETRIC,
                                  corners ? DTF_ROUND_HALF_UP : DTF_ROUND_DOWN,
                                  .cubic_coefficient = centres ? -0.5 : -0.75,
                                  .exclude_outside = centres,
                                  .arithmetic = DTF_AS_TENSORFLOW};
    dtf_sizes size = dtf_tf_known(node, shape, 1, "size");
    dtf_output x = as_images(node, dtf_tf_input(node, 0));
    if (size.rank != 2)
        dtf_tf_refuse(node, "%d numbers in its \"size\"", size.rank);
    x = method == DTF_RESIZE_NEAREST ? x : dtf_build_cast(node->builder, x, DTF_FLOAT32);
    for (int axis = 2; axis >= 1 && !dtf_tf_is_refused(node); axis--)
        x = dtf_build_resize(node->builder, x, axis, size.of[axis - 1], 0, &options);
    give_images(node, x);
}

static void resize_nearest(dtf_tf_node *node) {
    resize(node, DTF_RESIZE_NEAREST);
}

static void resize_linear(dtf_tf_node *node) {
    resize(node, DTF_RESIZE_LINEAR);
}

static void resize_cubic(dtf_tf_node *node) {
    resize(node, DTF_RESIZE_CUBIC);
}

const dtf_tf_op dtf_tf_window_ops[] = {
    {"Conv2D", conv, 2, 2, .ignored = "use_cudnn_on_gpu"},
    {"Conv", conv, 2, 2, .ignored = "groups batch_dims"}, // the shapes tell both
    {"DepthwiseConv2dNative", conv, 2, .max_inputs = 2},
    {"Conv2DBackpropInput", conv_transpose, 3, 3, .ignored = "use_cudnn_on_gpu"},
    {"SpaceToBatchND", space_to_batch, 3, .max_inputs = 3},
    {"BatchToSpaceND", batch_to_space, 3, 3, .lazy = 1},
    {"DepthToSpace", depth_and_space, 1, .max_inputs = 1},
    {"SpaceToDepth", depth_and_space, 1, .max_inputs = 1},
    {"ExtractImagePatches", extract_patches, 1, .max_inputs = 1},
    {"MaxPool", pool, 1, .max_inputs = 1},
    {"MaxPoolV2", pool, 3, 3, .op = "MaxPool"},
    {"AvgPool", pool, 1, .max_inputs = 1},
    {"ResizeNearestNeighbor", resize_nearest, 2, .max_inputs = 2},
    {"ResizeBilinear", resize_linear, 2, .max_inputs = 2},
    {"ResizeBicubic", resize_cubic, 2, .max_inputs = 2},
    {0},
};
