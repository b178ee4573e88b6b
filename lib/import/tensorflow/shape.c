// TensorFlow's ops that read shapes, fill them, or move elements to places that no value decides.
#include "import/arrays.h"
#include "import/tensorflow/index.h"
#include "import/tensorflow/variable.h"
#include "ops/compose.h"
#include "ops/gather.h"

static const dtf_size *number(const dtf_tf_node *node, double value) {
    return dtf_size_number(node->builder, value);
}

static dtf_sizes shape_of(dtf_tf_node *node, int input) {
    return dtf_sizes_of(node->builder, dtf_tf_input(node, input));
}

static dtf_dtype dtype_of(dtf_tf_node *node, int input) {
    return dtf_spec_of(dtf_tf_input(node, input)).dtype;
}

static void give_list(dtf_tf_node *node, int output, dtf_dtype dtype, dtf_elements elements, int count) {
    if (!dtf_tf_is_refused(node))
        dtf_tf_give(node, output,
                    dtf_build_from_sizes(node->builder, &(dtf_spec){dtype, .shape = {1, {count}}}, elements));
}

// --- Shapes, and lists of axes

static void shapes(dtf_tf_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        dtf_sizes sizes = shape_of(node, i);
        give_list(node, i, dtf_tf_dtype_attribute(node, "out_type", DTF_INT32), sizes.of, sizes.rank);
    }
}

static void size(dtf_tf_node *node) {
    dtf_sizes sizes = shape_of(node, 0);
    dtf_tf_give(node, 0,
                dtf_build_size(node->builder, dtf_sizes_span(node->builder, &sizes, 0, sizes.rank),
                               dtf_tf_dtype_attribute(node, "out_type", DTF_INT32)));
}

static void rank(dtf_tf_node *node) {
    dtf_tf_give(node, 0, dtf_build_number(node->builder, dtf_tf_rank(node, 0), DTF_INT32));
}

static void broadcast_args(dtf_tf_node *node) {
    dtf_sizes a = dtf_tf_known(node, shape, 0, "s0"), b = dtf_tf_known(node, shape, 1, "s1");
    dtf_sizes both = a.rank > b.rank ? a : b, other = a.rank > b.rank ? b : a;
    for (int axis = 0; axis < other.rank; axis++) {
        const dtf_size **own = &both.of[axis + both.rank - other.rank];
        bool empty = dtf_size_is(*own, 0) || dtf_size_is(other.of[axis], 0);
        *own = empty ? number(node, 0) : dtf_size_max(node->builder, *own, other.of[axis]);
    }
    give_list(node, 0, dtype_of(node, 0), both.of, both.rank);
}

static void invert_permutation(dtf_tf_node *node) {
    dtf_size_list list = dtf_tf_known(node, list, 0, "x");
    const dtf_size *inverse[DTF_MOST_KNOWN];
    for (int place = 0; place < list.count; place++) {
        int found = 0;
        while (found < list.count && !dtf_size_is(list.of[found], place))
            found++;
        if (found == list.count)
            dtf_tf_refuse(node, "its input is no permutation");
        inverse[place] = number(node, found);
    }
    give_list(node, 0, dtype_of(node, 0), inverse, list.count);
}

static void list_difference(dtf_tf_node *node) {
    dtf_size_list x = dtf_tf_known(node, list, 0, "x"), y = dtf_tf_known(node, list, 1, "y");
    const dtf_size *kept[DTF_MOST_KNOWN], *places[DTF_MOST_KNOWN];
    int count = 0;
    for (int i = 0; i < x.count; i++) {
        bool found = false;
        for (int j = 0; j < y.count; j++) {
            double own, other;
            if (!dtf_size_is_number(x.of[i], &own) || !dtf_size_is_number(y.of[j], &other))
                dtf_tf_refuse(node, "its lists must be numbers, and not follow from the data's sizes");
            else
                found |= own == other;
        }
        kept[count] = x.of[i];
        places[count] = number(node, i);
        count += !found;
    }
    give_list(node, 0, dtype_of(node, 0), kept, count);
    give_list(node, 1, dtf_tf_dtype_attribute(node, "out_idx", DTF_INT32), places, count);
}

// --- New tensors

static void give_filled(dtf_tf_node *node, dtf_output value, dtf_sizes shape) {
    dtf_builder *b = node->builder;
    dtf_tf_give(node, 0, dtf_build_broadcast(b, dtf_build_reshape(b, value, &(dtf_sizes){0}), &shape));
}

static void fill(dtf_tf_node *node) {
    give_filled(node, dtf_tf_input(node, 1), dtf_tf_known(node, shape, 0, "dims"));
}

static void empty(dtf_tf_node *node) {
    dtf_output zero = dtf_build_number(node->builder, 0, dtf_tf_dtype_attribute(node, "dtype", DTF_FLOAT32));
    give_filled(node, zero, dtf_tf_known(node, shape, 0, "shape"));
}

static void zeros_like(dtf_tf_node *node) {
    give_filled(node, dtf_tf_number(node, 0, dtf_tf_input(node, 0)), shape_of(node, 0));
}

static void ones_like(dtf_tf_node *node) {
    give_filled(node, dtf_tf_number(node, 1, dtf_tf_input(node, 0)), shape_of(node, 0));
}

static void range(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    if (!dtf_known(node->knowledge, dtf_tf_input(node, 1)))
        dtf_tf_refuse(node, "its \"limit\" must follow from constants and shapes, and not from the data's values; give "
                            "tf.sequence_mask a maxlen, such as tf.shape(x)[1]");
    const dtf_size *start = dtf_tf_known(node, size, 0, "start"), *delta = dtf_tf_known(node, size, 2, "delta");
    const dtf_size *span = dtf_size_difference(b, dtf_tf_known(node, size, 1, "limit"), start);
    if (dtf_size_is(delta, 0))
        dtf_tf_refuse(node, "a \"delta\" of 0");
    if (dtype_of(node, 0) == DTF_FLOAT32) { // the count is rounded as TensorFlow rounds it
        span = dtf_size_float32(b, dtf_size_ratio(b, dtf_size_float32(b, span), delta));
        delta = number(node, 1);
    }
    const dtf_size *count = dtf_count_steps(b, span, delta, true);
    dtf_tf_give(node, 0, dtf_import_range(b, dtf_tf_input(node, 0), dtf_tf_input(node, 2), count));
}

// The last is `stop` itself, unless it is also the first.
static void linear_space(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output start = dtf_tf_input(node, 0), stop = dtf_tf_input(node, 1);
    const dtf_size *count = dtf_tf_known(node, size, 2, "num");
    const dtf_size *gaps = dtf_size_max(b, dtf_size_linear(b, count, 1, -1), number(node, 1));
    dtf_output delta = dtf_build_by_size(b, "Div", dtf_tf_apply(node, "Sub", stop, start), gaps);
    dtf_output is_last = dtf_build_by_size(b, "Equal", dtf_build_range(b, count), gaps);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", is_last, stop, dtf_import_range(b, start, delta, count)));
}

// --- The same elements

static void reshape(dtf_tf_node *node) {
    dtf_tf_give(node, 0,
                dtf_import_reshape(node->builder, dtf_tf_input(node, 0), dtf_tf_known(node, shape, 1, "shape")));
}

static void expand_dims(dtf_tf_node *node) {
    int axis = dtf_tf_known(node, axis, 1, dtf_tf_rank(node, 0) + 1);
    dtf_tf_give(node, 0, dtf_build_unsqueeze(node->builder, dtf_tf_input(node, 0), axis));
}

static void squeeze(dtf_tf_node *node) {
    dtf_ints axes = dtf_tf_ints(node, "squeeze_dims");
    dtf_tf_give(node, 0, dtf_import_squeeze(node->builder, dtf_tf_input(node, 0), &axes));
}

static void transpose(dtf_tf_node *node) {
    dtf_ints written = dtf_tf_known(node, ints, 1, "perm");
    int own = dtf_tf_rank(node, 0), perm[DTF_MAX_RANK] = {0};
    if (written.count != own)
        dtf_tf_refuse(node, "its \"perm\" has %d axes, and its input %d", written.count, own);
    for (int axis = 0; axis < own; axis++)
        perm[axis] = dtf_checked_axis(node->builder, written.values[axis], own);
    dtf_tf_give(node, 0, dtf_build_transpose(node->builder, dtf_tf_input(node, 0), perm));
}

static void reverse(dtf_tf_node *node) {
    dtf_ints axes = dtf_tf_known(node, ints, 1, "axis");
    dtf_output x = dtf_tf_input(node, 0);
    unsigned reversed = dtf_axis_set(node->builder, &axes, dtf_tf_rank(node, 0));
    for (int axis = 0; reversed >> axis; axis++)
        if (reversed >> axis & 1)
            x = dtf_import_slice(node->builder, x, axis, NULL, NULL, -1);
    dtf_tf_give(node, 0, x);
}

static void reverse_sequence(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    int batch = dtf_checked_axis(b, dtf_tf_int(node, "batch_dim", 0), dtf_tf_rank(node, 0));
    int time = dtf_checked_axis(b, dtf_tf_int(node, "seq_dim", 0), dtf_tf_rank(node, 0));
    dtf_tf_give(node, 0, dtf_import_reverse_sequence(b, dtf_tf_input(node, 0), dtf_tf_input(node, 1), batch, time));
}

static dtf_output rolled(dtf_tf_node *node, dtf_output x, int axis, dtf_output shift) {
    dtf_builder *b = node->builder;
    const dtf_size *length = dtf_size_of(b, x, axis);
    dtf_output first = dtf_build_by_size(b, "Mod", dtf_tf_apply(node, "Neg", shift), length);
    double fixed;
    if (!dtf_fixed_number(node->knowledge, first, &fixed)) {
        dtf_output sources = dtf_tf_apply(node, "Add", dtf_build_range(b, length), first);
        return dtf_build_take(b, x, dtf_build_by_size(b, "Mod", sources, length), axis);
    }
    dtf_output head = dtf_import_slice(b, x, axis, NULL, number(node, fixed), 1);
    dtf_output tail = dtf_import_slice(b, x, axis, number(node, fixed), NULL, 1);
    return fixed ? dtf_build(b, "Concat", dtf_axis_attrs(axis), tail, head) : x;
}

static void roll(dtf_tf_node *node) {
    dtf_ints axes = dtf_tf_known(node, ints, 2, "axis");
    dtf_output x = dtf_tf_input(node, 0);
    for (int i = 0; i < axes.count; i++)
        x = rolled(node, x, dtf_checked_axis(node->builder, axes.values[i], dtf_tf_rank(node, 0)),
                   dtf_build_cast(node->builder, dtf_tf_element(node, 1, i), DTF_INT64));
    dtf_tf_give(node, 0, x);
}

// --- More elements

static void broadcast_to(dtf_tf_node *node) {
    dtf_sizes shape = dtf_tf_known(node, shape, 1, "shape");
    dtf_tf_give(node, 0, dtf_build_broadcast(node->builder, dtf_tf_input(node, 0), &shape));
}

static void tile(dtf_tf_node *node) {
    dtf_sizes multiples = dtf_tf_known(node, shape, 1, "multiples");
    dtf_tf_give(node, 0, dtf_build_tile(node->builder, dtf_tf_input(node, 0), &multiples));
}

static void give_padded(dtf_tf_node *node, dtf_pad_mode mode) {
    dtf_size_list pairs = dtf_tf_known(node, list, 1, "paddings");
    dtf_sizes before = {0}, after = {0};
    if (pairs.count != 2 * dtf_tf_rank(node, 0)) {
        dtf_tf_refuse(node, "it has %d paddings for %d axes", pairs.count, dtf_tf_rank(node, 0));
        return;
    }
    for (int i = 0; i < pairs.count; i++)
        dtf_sizes_append(i % 2 ? &after : &before, pairs.of[i]);
    dtf_tf_give(node, 0,
                dtf_import_pad(node->knowledge, dtf_tf_input(node, 0), &before, &after, mode, dtf_tf_input(node, 2)));
}

static void pad(dtf_tf_node *node) {
    give_padded(node, DTF_PAD_CONSTANT);
}

static void mirror_pad(dtf_tf_node *node) {
    static const char *const modes[] = {"REFLECT", "SYMMETRIC", NULL};
    give_padded(node, dtf_tf_choice(node, "mode", modes) ? DTF_PAD_SYMMETRIC : DTF_PAD_REFLECT);
}

// --- Joining and parting

static void give_joined(dtf_tf_node *node, const dtf_outputs *parts, int axis) {
    dtf_tf_give(node, 0,
                parts->count == 1
                    ? parts->items[0]
                    : dtf_build_from(node->builder, "Concat", dtf_axis_attrs(axis), parts->items, (int)parts->count));
}

static void pack(dtf_tf_node *node) {
    int axis = dtf_checked_axis(node->builder, dtf_tf_int(node, "axis", 0), dtf_tf_rank(node, 0) + 1);
    DTF_AUTO_FREE dtf_outputs parts = {0};
    for (int i = 0; i < node->input_count; i++)
        DTF_PUSH(&parts, dtf_build_unsqueeze(node->builder, dtf_tf_input(node, i), axis));
    give_joined(node, &parts, axis);
}

static void concatenate(dtf_tf_node *node, int axis_input) {
    DTF_AUTO_FREE dtf_outputs parts = {0};
    for (int i = 0; i < node->input_count; i++)
        if (i != axis_input)
            DTF_PUSH(&parts, dtf_tf_input(node, i));
    int axis = dtf_tf_known(node, axis, axis_input, dtf_tf_rank(node, !axis_input));
    dtf_output variable = axis_input ? dtf_tf_joined_parts(node, axis_input, axis) : (dtf_output){0};
    if (variable.node)
        dtf_tf_give(node, 0, variable);
    else
        give_joined(node, &parts, axis);
}

static void concat(dtf_tf_node *node) {
    concatenate(node, 0);
}

static void concat_v2(dtf_tf_node *node) {
    concatenate(node, node->input_count - 1);
}

static int part_count(dtf_tf_node *node, const char *attribute) {
    int64_t count = dtf_tf_int(node, attribute, 1);
    if (count >= 1 && count <= DTF_TF_MOST_PORTS)
        return (int)count;
    dtf_tf_refuse(node, "its \"%s\" must be from 1 to %d", attribute, DTF_TF_MOST_PORTS);
    return 1;
}

static dtf_output equal_parts(dtf_tf_node *node, dtf_output x, int axis, int count) {
    return dtf_build(node->builder, "Split", json_pack("{s:i, s:i}", "num", count, "axis", axis), x);
}

static void unpack(dtf_tf_node *node) {
    int axis = dtf_checked_axis(node->builder, dtf_tf_int(node, "axis", 0), dtf_tf_rank(node, 0));
    int count = part_count(node, "num");
    dtf_output parts = equal_parts(node, dtf_tf_input(node, 0), axis, count);
    for (int i = 0; i < count && !dtf_tf_is_refused(node); i++)
        dtf_tf_give(node, i, dtf_build_squeeze(node->builder, dtf_port(parts, i), axis));
}

static void split(dtf_tf_node *node) {
    int count = part_count(node, "num_split");
    dtf_output parts =
        equal_parts(node, dtf_tf_input(node, 1), dtf_tf_known(node, axis, 0, dtf_tf_rank(node, 1)), count);
    for (int i = 0; i < count; i++)
        dtf_tf_give(node, i, dtf_port(parts, i));
}

static void split_unequally(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    int axis = dtf_tf_known(node, axis, 2, dtf_tf_rank(node, 0));
    dtf_size_list written = dtf_tf_known(node, list, 1, "size_splits");
    if (written.count != part_count(node, "num_split"))
        dtf_tf_refuse(node, "its parts are not as many as its outputs");
    const dtf_size *sizes[DTF_MOST_KNOWN], *rest = dtf_size_linear(b, shape_of(node, 0).of[axis], 1, -1);
    dtf_output parts[DTF_MOST_KNOWN];
    for (int i = 0; i < written.count; i++)
        rest = dtf_size_difference(b, rest, written.of[i]);
    for (int i = 0; i < written.count; i++)
        sizes[i] = dtf_size_is(written.of[i], -1) ? rest : written.of[i];
    dtf_import_split(b, dtf_tf_input(node, 0), axis, sizes, written.count, parts);
    for (int i = 0; i < written.count; i++)
        dtf_tf_give(node, i, parts[i]);
}

const dtf_tf_op dtf_tf_shape_ops[] = {
    {"Shape", shapes, 1, .max_inputs = 1},
    {"ShapeN", shapes, 1, .max_inputs = DTF_TF_ANY},
    {"Size", size, 1, .max_inputs = 1},
    {"Rank", rank, 1, .max_inputs = 1},
    {"BroadcastArgs", broadcast_args, 2, .max_inputs = 2},
    {"InvertPermutation", invert_permutation, 1, .max_inputs = 1},
    {"ListDiff", list_difference, 2, 2, .outputs = "out idx"},
    {"Fill", fill, 2, .max_inputs = 2},
    {"Empty", empty, 1, 1, .ignored = "init"},
    {"ZerosLike", zeros_like, 1, .max_inputs = 1},
    {"OnesLike", ones_like, 1, .max_inputs = 1},
    {"Range", range, 3, .max_inputs = 3},
    {"LinSpace", linear_space, 3, .max_inputs = 3},
    {"Reshape", reshape, 2, .max_inputs = 2},
    {"ExpandDims", expand_dims, 2, .max_inputs = 2},
    {"Squeeze", squeeze, 1, .max_inputs = 1},
    {"Transpose", transpose, 2, .max_inputs = 2},
    {"ReverseV2", reverse, 2, .max_inputs = 2},
    {"ReverseSequence", reverse_sequence, 2, .max_inputs = 2},
    {"Roll", roll, 3, .max_inputs = 3},
    {"BroadcastTo", broadcast_to, 2, .max_inputs = 2},
    {"Tile", tile, 2, .max_inputs = 2},
    {"Pad", pad, 2, .max_inputs = 2},
    {"PadV2", pad, 3, .max_inputs = 3},
    {"MirrorPad", mirror_pad, 2, .max_inputs = 2},
    {"Pack", pack, 1, .max_inputs = DTF_TF_ANY},
    {"Concat", concat, 2, .max_inputs = DTF_TF_ANY},
    {"ConcatV2", concat_v2, 2, .max_inputs = DTF_TF_ANY},
    {"Unpack", unpack, 1, .max_inputs = 1},
    {"Split", split, 2, .max_inputs = 2},
    {"SplitV", split_unequally, 3, .max_inputs = 3},
    {0},
};
