// ONNX's ops that make constants, read shapes, or move elements to places that no value decides.
#include "import/arrays.h"
#include "import/onnx/node.h"

static const dtf_size *number(const dtf_onnx_node *node, double value) {
    return dtf_size_number(node->builder, value);
}

static dtf_sizes shape_of(const dtf_onnx_node *node, int input) {
    return dtf_sizes_of(node->builder, dtf_onnx_input(node, input));
}

static void give_reshaped(dtf_onnx_node *node, const dtf_sizes *shape) {
    dtf_onnx_give(node, 0, dtf_build_reshape(node->builder, dtf_onnx_input(node, 0), shape));
}

// --- Constants and shapes

static dtf_output listed(const dtf_onnx_node *node, dtf_dtype dtype, int rank, size_t count, const void *elements) {
    return dtf_onnx_listed_constant(node->builder, &(dtf_spec){dtype, .shape = {rank, {(int64_t)count}}}, elements);
}

static void constant(dtf_onnx_node *node) {
    const Onnx__AttributeProto *a;
    if ((a = dtf_onnx_attribute(node, "value")) && a->t)
        dtf_onnx_give(node, 0, dtf_onnx_constant(node->builder, node->model, a->t));
    else if ((a = dtf_onnx_attribute(node, "value_float")))
        dtf_onnx_give(node, 0, listed(node, DTF_FLOAT32, 0, 0, &a->f));
    else if ((a = dtf_onnx_attribute(node, "value_floats")))
        dtf_onnx_give(node, 0, listed(node, DTF_FLOAT32, 1, a->n_floats, a->floats));
    else if ((a = dtf_onnx_attribute(node, "value_int")))
        dtf_onnx_give(node, 0, listed(node, DTF_INT64, 0, 0, &a->i));
    else if ((a = dtf_onnx_attribute(node, "value_ints")))
        dtf_onnx_give(node, 0, listed(node, DTF_INT64, 1, a->n_ints, a->ints));
    else
        dtf_onnx_refuse(node, "a value that is text or sparse");
}

static void constant_of_shape(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    const Onnx__AttributeProto *value = dtf_onnx_attribute(node, "value");
    dtf_sizes shape = dtf_onnx_known_shape(node, 0, "input");
    dtf_output element = value && value->t ? dtf_onnx_constant(b, node->model, value->t) : dtf_build_scalar(b, 0);
    dtf_onnx_give(node, 0, dtf_build_broadcast(b, dtf_build_reshape(b, element, &(dtf_sizes){0}), &shape));
}

static void shape(dtf_onnx_node *node) {
    dtf_sizes sizes = shape_of(node, 0);
    int64_t ends[] = {dtf_onnx_int(node, "start", 0), dtf_onnx_int(node, "end", sizes.rank)};
    for (int i = 0; i < 2; i++)
        ends[i] = ends[i] < 0 ? DTF_MAX(ends[i] + sizes.rank, 0) : DTF_MIN(ends[i], sizes.rank);
    dtf_spec spec = {DTF_INT64, .shape = {1, {DTF_MAX(ends[1] - ends[0], 0)}}};
    dtf_onnx_give(node, 0, dtf_build_from_sizes(node->builder, &spec, sizes.of + ends[0]));
}

static void size(dtf_onnx_node *node) {
    dtf_sizes sizes = shape_of(node, 0);
    dtf_onnx_give(node, 0,
                  dtf_build_size(node->builder, dtf_sizes_span(node->builder, &sizes, 0, sizes.rank), DTF_INT64));
}

static void range(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    static const char *const names[] = {"start", "limit", "delta"};
    const dtf_size *known[3];
    for (int i = 0; i < 3; i++)
        known[i] = dtf_known_size(node->knowledge, dtf_onnx_input(node, i), names[i]);
    if (dtf_size_is(known[2], 0))
        dtf_onnx_refuse(node, "a \"delta\" of 0");
    dtf_output start = dtf_onnx_input(node, 0);
    const dtf_size *count = dtf_count_steps(b, dtf_size_difference(b, known[1], known[0]), known[2],
                                            dtf_spec_of(start).dtype != DTF_FLOAT32);
    dtf_onnx_give(node, 0, dtf_import_range(b, start, dtf_onnx_input(node, 2), count));
}

static void eye_like(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_sizes sizes = shape_of(node, 0);
    dtf_output rows = dtf_build_unsqueeze(b, dtf_build_range(b, sizes.of[0]), 1);
    dtf_output diagonal =
        dtf_onnx_apply(node, "Add", rows, dtf_onnx_number(node, (double)dtf_onnx_int(node, "k", 0), rows));
    dtf_dtype dtype = dtf_onnx_dtype_attribute(node, "dtype", dtf_spec_of(dtf_onnx_input(node, 0)).dtype);
    if (sizes.rank != 2)
        dtf_onnx_refuse(node, "an input of %d axes", sizes.rank);
    dtf_onnx_give(node, 0,
                  dtf_build_cast(b, dtf_onnx_apply(node, "Equal", diagonal, dtf_build_range(b, sizes.of[1])), dtype));
}

// --- The same elements

static void reshape(dtf_onnx_node *node) {
    dtf_sizes own = shape_of(node, 0), wanted = dtf_onnx_known_shape(node, 1, "shape");
    bool zero_copies = !dtf_onnx_int(node, "allowzero", 0);
    for (int axis = 0; zero_copies && axis < DTF_MIN(wanted.rank, own.rank); axis++)
        if (dtf_size_is(wanted.of[axis], 0))
            wanted.of[axis] = own.of[axis];
    dtf_onnx_give(node, 0, dtf_import_reshape(node->builder, dtf_onnx_input(node, 0), wanted));
}

static void flatten(dtf_onnx_node *node) {
    dtf_sizes own = shape_of(node, 0);
    int64_t written = dtf_onnx_int(node, "axis", 1);
    int axis = written == own.rank ? own.rank : dtf_onnx_axis(node, written, own.rank);
    give_reshaped(node, &(dtf_sizes){2,
                                     {dtf_sizes_span(node->builder, &own, 0, axis),
                                      dtf_sizes_span(node->builder, &own, axis, own.rank)}});
}

static void squeeze(dtf_onnx_node *node) {
    dtf_ints axes = dtf_onnx_axes(node, 1);
    dtf_onnx_give(node, 0, dtf_import_squeeze(node->builder, dtf_onnx_input(node, 0), &axes));
}

static void unsqueeze(dtf_onnx_node *node) {
    dtf_sizes own = shape_of(node, 0), wider = {0};
    dtf_ints axes = dtf_onnx_axes(node, 1);
    unsigned added = dtf_axis_set(node->builder, &axes, own.rank + axes.count);
    for (int next = 0; !dtf_onnx_is_refused(node) && wider.rank < own.rank + axes.count; wider.rank++)
        wider.of[wider.rank] = added >> wider.rank & 1 ? number(node, 1) : own.of[next++];
    give_reshaped(node, &wider);
}

static void transpose(dtf_onnx_node *node) {
    dtf_ints written = dtf_onnx_ints(node, "perm");
    int rank = dtf_onnx_rank(node, 0), perm[DTF_MAX_RANK] = {0};
    if (written.given && written.count != rank)
        dtf_onnx_refuse(node, "its \"perm\" has %d axes, and its input %d", written.count, rank);
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = written.given ? dtf_onnx_axis(node, written.values[axis], rank) : rank - 1 - axis;
    dtf_onnx_give(node, 0, dtf_build_transpose(node->builder, dtf_onnx_input(node, 0), perm));
}

static void move_blocks(dtf_onnx_node *node) {
    static const char *const modes[] = {"DCR", "CRD", NULL};
    dtf_builder *b = node->builder;
    if (dtf_onnx_rank(node, 0) != 4)
        dtf_onnx_refuse(node, "an input of %d axes", dtf_onnx_rank(node, 0));
    json_t *attrs = json_pack("{s:I, s:b}", "block", (json_int_t)dtf_onnx_int(node, "blocksize", 0), "channel_major",
                              dtf_onnx_choice(node, "mode", modes));
    dtf_output moved = dtf_build(b, node->op, attrs, dtf_build_move_axis(b, dtf_onnx_input(node, 0), 1, 3));
    dtf_onnx_give(node, 0, dtf_build_move_axis(b, moved, 3, 1));
}

// --- More elements, or fewer

static void expand(dtf_onnx_node *node) {
    dtf_sizes wanted = dtf_onnx_known_shape(node, 1, "shape");
    dtf_onnx_give(node, 0, dtf_build_broadcast(node->builder, dtf_onnx_input(node, 0), &wanted));
}

static void tile(dtf_onnx_node *node) {
    dtf_sizes repeats = dtf_onnx_known_shape(node, 1, "repeats");
    if (repeats.rank != dtf_onnx_rank(node, 0))
        dtf_onnx_refuse(node, "it has %d repeats for %d axes", repeats.rank, dtf_onnx_rank(node, 0));
    if (!dtf_onnx_is_refused(node))
        dtf_onnx_give(node, 0, dtf_build_tile(node->builder, dtf_onnx_input(node, 0), &repeats));
}

// Exporters join an empty tensor of any rank, as PyTorch allows.
static void concat(dtf_onnx_node *node) {
    DTF_AUTO_FREE dtf_outputs parts = {0};
    for (int i = 0; i < node->input_count; i++) {
        dtf_shape own = dtf_spec_of(dtf_onnx_input(node, i)).shape;
        if (dtf_onnx_input(node, i).node && !(own.rank == 1 && own.dims[0] == 0))
            DTF_PUSH(&parts, dtf_onnx_input(node, i));
    }
    json_int_t axis = dtf_onnx_int(node, "axis", 0);
    dtf_onnx_give(node, 0,
                  parts.count < 2 ? parts.count ? parts.items[0] : dtf_onnx_input(node, 0)
                                  : dtf_build_from(node->builder, "Concat", json_pack("{s:I}", "axis", axis),
                                                   parts.items, (int)parts.count));
}

static void split(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", 0), dtf_onnx_rank(node, 0)), count = node->output_count;
    const Onnx__AttributeProto *written = dtf_onnx_attribute(node, "split");
    dtf_size_list given = dtf_onnx_known(node, 1, "split");
    if ((written    ? (int64_t)written->n_ints
         : given.of ? given.count
                    : dtf_onnx_int(node, "num_outputs", count)) != count)
        dtf_onnx_refuse(node, "its parts are not as many as its outputs");
    if (dtf_onnx_is_refused(node) || !count)
        return;
    const dtf_size *left = dtf_size_of(b, x, axis), *even = dtf_count_steps(b, left, number(node, count), true);
    DTF_AUTO_FREE const dtf_size **sizes = DTF_NEW_ARRAY(const dtf_size *, count);
    DTF_AUTO_FREE dtf_output *parts = DTF_NEW_ARRAY(dtf_output, count);
    for (int i = 0; i < count; i++) {
        sizes[i] = written    ? number(node, (double)written->ints[i])
                   : given.of ? given.of[i]
                              : dtf_size_min(b, even, left);
        left = dtf_size_difference(b, left, sizes[i]);
    }
    dtf_import_split(b, x, axis, sizes, count, parts);
    for (int i = 0; i < count; i++)
        dtf_onnx_give(node, i, parts[i]);
}

static void slice(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    dtf_size_list starts = dtf_onnx_known(node, 1, "starts"), ends = dtf_onnx_known(node, 2, "ends");
    dtf_ints axes = dtf_onnx_known_ints(node, 3, "axes"), steps = dtf_onnx_known_ints(node, 4, "steps");
    if (ends.count != starts.count || (axes.given && axes.count != starts.count) ||
        (steps.given && steps.count != starts.count))
        dtf_onnx_refuse(node, "its lists differ in length");
    for (int i = 0; i < starts.count && !dtf_onnx_is_refused(node); i++) {
        int axis = dtf_onnx_axis(node, axes.given ? axes.values[i] : i, dtf_onnx_rank(node, 0));
        int64_t step = steps.given ? steps.values[i] : 1;
        // Unlike in Python, a slice that goes backward from before the start has the first element.
        const dtf_size *first = dtf_size_linear(b, dtf_size_of(b, x, axis), -1, 0);
        bool may_be_before = step < 0 && dtf_size_is_number(starts.of[i], &(double){0});
        x = dtf_import_slice(b, x, axis, may_be_before ? dtf_size_max(b, starts.of[i], first) : starts.of[i],
                             ends.of[i], step);
    }
    dtf_onnx_give(node, 0, x);
}

static void pad(dtf_onnx_node *node) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    dtf_pad_mode mode = (dtf_pad_mode)dtf_onnx_choice(node, "mode", modes);
    dtf_output x = dtf_onnx_input(node, 0), value = dtf_onnx_input(node, 2);
    dtf_size_list pads = dtf_onnx_known(node, 1, "pads");
    dtf_ints axes = dtf_onnx_known_ints(node, 3, "axes");
    int rank = dtf_onnx_rank(node, 0), count = axes.given ? axes.count : rank;
    if (pads.count != 2 * count)
        dtf_onnx_refuse(node, "it has %d pads for %d axes", pads.count, count);
    dtf_sizes before = {.rank = rank};
    for (int axis = 0; axis < DTF_MAX_RANK; axis++)
        before.of[axis] = number(node, 0);
    dtf_sizes after = before;
    for (int i = 0; i < count && !dtf_onnx_is_refused(node); i++) {
        int axis = dtf_onnx_axis(node, axes.given ? axes.values[i] : i, rank);
        before.of[axis] = pads.of[i];
        after.of[axis] = pads.of[count + i];
    }
    dtf_onnx_give(node, 0, dtf_import_pad(node->knowledge, x, &before, &after, mode, value));
}

static void trilu(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output k = node->input_count > 1 ? dtf_build_reshape(b, dtf_onnx_input(node, 1), &(dtf_sizes){0})
                                         : dtf_build_number(b, 0, DTF_INT64);
    dtf_onnx_give(node, 0, dtf_build_triangle(b, dtf_onnx_input(node, 0), dtf_onnx_int(node, "upper", 1), k));
}

const dtf_onnx_op dtf_onnx_shape_ops[] = {
    {"Constant", constant, 0, .max_inputs = 0},
    {"ConstantOfShape", constant_of_shape, 1, .max_inputs = 1},
    {"Shape", shape, 1, .max_inputs = 1},
    {"Size", size, 1, .max_inputs = 1},
    {"Range", range, 3, .max_inputs = 3},
    {"EyeLike", eye_like, 1, .max_inputs = 1},
    {"Reshape", reshape, 2, .max_inputs = 2},
    {"Flatten", flatten, 1, .max_inputs = 1},
    {"Squeeze", squeeze, 1, .max_inputs = 2},
    {"Unsqueeze", unsqueeze, 1, .max_inputs = 2},
    {"Transpose", transpose, 1, .max_inputs = 1},
    {"DepthToSpace", move_blocks, 1, .max_inputs = 1},
    {"SpaceToDepth", move_blocks, 1, .max_inputs = 1},
    {"Expand", expand, 2, .max_inputs = 2},
    {"Tile", tile, 2, .max_inputs = 2},
    {"Concat", concat, 1, .max_inputs = DTF_ONNX_ANY},
    {"Split", split, 1, .max_inputs = 2},
    {"Slice", slice, 3, .max_inputs = 5},
    {"Pad", pad, 2, .max_inputs = 4},
    {"Trilu", trilu, 1, .max_inputs = 2},
    {0},
};
