// TensorFlow's ops that work along axes: reductions, scans and softmax.
#include <float.h>
#include <string.h>

#include "import/tensorflow/node.h"
#include "ops/compose.h"

// An empty list of axes reduces nothing.
static dtf_output reduced(dtf_tf_node *node, const char *op, dtf_output x) {
    dtf_ints axes = dtf_tf_known(node, ints, 1, "axis");
    bool keep = dtf_tf_flag(node, "keep_dims", false);
    if (!axes.count)
        return x;
    json_t *list = json_array();
    for (int i = 0; i < axes.count; i++)
        json_array_append_new(list, json_integer(axes.values[i]));
    return dtf_build(node->builder, op, json_pack("{s:o, s:b}", "axis", list, "keepdims", keep), x);
}

static void reduce(dtf_tf_node *node) {
    dtf_tf_give(node, 0, reduced(node, node->op, dtf_tf_input(node, 0)));
}

// The scalar that each element of x is, if a few nodes show it; or "none".
static dtf_output sole_value(dtf_tf_node *node, dtf_output x, int levels) {
    if (!x.node || dtf_spec_of(x).shape.rank == 0)
        return x;
    bool is_product = dtf_node_is(x.node, "Mul");
    if (!levels || !(is_product || dtf_node_is(x.node, "Broadcast") || dtf_node_is(x.node, "Reshape")))
        return (dtf_output){0};
    dtf_output first = sole_value(node, x.node->inputs[0], levels - 1);
    if (!first.node || !is_product)
        return first;
    dtf_output second = sole_value(node, x.node->inputs[1], levels - 1);
    return second.node ? dtf_tf_apply(node, "Mul", first, second) : second;
}

// tf.losses counts the examples by summing ones, for which the workers would wait for each other in every step.
static void sum(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0), total = reduced(node, "Sum", x), value = sole_value(node, x, 4);
    dtf_sizes shape = dtf_sizes_of(b, x);
    if (value.node && dtf_spec_of(x).dtype == DTF_FLOAT32 && shape.rank && !dtf_spec_of(total).shape.rank)
        total = dtf_build_by_size(b, "Mul", value, dtf_sizes_span(b, &shape, 0, shape.rank));
    dtf_tf_give(node, 0, total);
}

static dtf_output count_of(dtf_tf_node *node, dtf_output holds) {
    return reduced(node, "Sum", dtf_build_cast(node->builder, holds, DTF_INT32));
}

static void any(dtf_tf_node *node) {
    dtf_tf_give(node, 0, dtf_build_by_number(node->builder, "Greater", count_of(node, dtf_tf_input(node, 0)), 0));
}

static void all(dtf_tf_node *node) {
    dtf_output exceptions = count_of(node, dtf_tf_apply(node, "Not", dtf_tf_input(node, 0)));
    dtf_tf_give(node, 0, dtf_build_by_number(node->builder, "Equal", exceptions, 0));
}

static void euclidean_norm(dtf_tf_node *node) {
    dtf_output squares = reduced(node, "Sum", dtf_tf_apply(node, "Square", dtf_tf_input(node, 0)));
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Sqrt", squares));
}

static int axis_input(dtf_tf_node *node) {
    dtf_ints axis = dtf_tf_known(node, ints, 1, "axis");
    if (axis.count != 1)
        dtf_tf_refuse(node, "its \"axis\" must be one number");
    return dtf_checked_axis(node->builder, axis.values[0], dtf_tf_rank(node, 0));
}

static void arg_extreme(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_tf_input(node, 0);
    x = dtf_spec_of(x).dtype == DTF_BOOL ? dtf_build_cast(b, x, DTF_UINT8) : x;
    dtf_output index = dtf_build(b, node->op, dtf_axis_attrs(axis_input(node)), x);
    dtf_tf_give(node, 0, dtf_build_cast(b, index, dtf_tf_dtype_attribute(node, "output_type", DTF_INT64)));
}

static void scan(dtf_tf_node *node) {
    json_t *attrs = json_pack("{s:i, s:b, s:b}", "axis", axis_input(node), "exclusive",
                              dtf_tf_flag(node, "exclusive", false), "reverse", dtf_tf_flag(node, "reverse", false));
    dtf_tf_give(node, 0, dtf_build(node->builder, node->op, attrs, dtf_tf_input(node, 0)));
}

// --- The best of each row

static dtf_output count_in_rows(dtf_tf_node *node, dtf_output holds) {
    return dtf_build(node->builder, "Sum", dtf_axis_attrs(1), dtf_build_cast(node->builder, holds, DTF_INT32));
}

// The older form of InTopK has it as an attribute.
static double k_of(dtf_tf_node *node, int input) {
    return input < node->input_count ? dtf_tf_known(node, number, input, "k", 1) : (double)dtf_tf_int(node, "k", 1);
}

static void top_k(dtf_tf_node *node) {
    dtf_output best = dtf_build(node->builder, "TopK", json_pack("{s:f}", "k", k_of(node, 1)), dtf_tf_input(node, 0));
    dtf_dtype dtype = dtf_tf_dtype_attribute(node, "index_type", DTF_INT32);
    dtf_tf_give(node, 0, best);
    if (best.node)
        dtf_tf_give(node, 1, dtf_build_cast(node->builder, (dtf_output){best.node, 1}, dtype));
}

// Ties count as among the best. A row that is not finite, or whose target is no class, has none.
static void in_top_k(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output scores = dtf_tf_input(node, 0);
    if (dtf_tf_rank(node, 0) != 2 || dtf_tf_rank(node, 1) != 1)
        dtf_tf_refuse(node, "it needs rows of scores, and a target for each");
    dtf_output targets = dtf_build_unsqueeze(b, dtf_build_cast(b, dtf_tf_input(node, 1), DTF_INT64), 1);
    dtf_output is_target = dtf_tf_apply(node, "Equal", targets, dtf_build_range(b, dtf_size_of(b, scores, 1)));
    dtf_output own = dtf_tf_apply(node, "Select", is_target, scores, dtf_tf_number(node, -FLT_MAX, scores));
    own = dtf_build(b, "Max", json_pack("{s:i, s:b}", "axis", 1, "keepdims", true), own);
    dtf_output better = count_in_rows(node, dtf_tf_apply(node, "Greater", scores, own));
    dtf_output finite = dtf_build_by_number(b, "LessEqual", dtf_tf_apply(node, "Abs", scores), FLT_MAX);
    dtf_output faults = count_in_rows(node, dtf_tf_apply(node, "Not", finite));
    dtf_output valid = dtf_tf_apply(node, "Less", faults, count_in_rows(node, is_target));
    dtf_tf_give(node, 0, dtf_tf_apply(node, "And", valid, dtf_build_by_number(b, "Less", better, k_of(node, 2))));
}

// --- Segments

// What leaves a segment unchanged, and so is the result of an empty one.
static dtf_output neutral_for(dtf_tf_node *node, dtf_dtype dtype) {
    bool is_max = strcmp(node->op, "max") == 0;
    if (!is_max && strcmp(node->op, "min") != 0)
        return dtf_build_number(node->builder, strcmp(node->op, "mul") == 0, dtype);
    if (dtype == DTF_FLOAT32)
        return dtf_build_scalar(node->builder, is_max ? -FLT_MAX : FLT_MAX);
    json_int_t most = dtype == DTF_INT64 ? INT64_MAX : dtype == DTF_INT32 ? INT32_MAX : UINT8_MAX;
    json_int_t least = dtype == DTF_UINT8 ? 0 : -most - 1;
    json_t *attrs = json_pack("{s:I, s:s}", "value", is_max ? least : most, "dtype", dtf_dtype_names[dtype]);
    return dtf_build_from(node->builder, "Const", attrs, NULL, 0);
}

// The data's first axes are those of the ids. What has a negative id is dropped.
static void reduce_segments(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output data = dtf_tf_input(node, 0), neutral = neutral_for(node, dtf_spec_of(data).dtype);
    dtf_size_list count = dtf_tf_known(node, list, 2, "num_segments");
    dtf_sizes shape = dtf_sizes_of(b, data), rows = {0};
    int leading = dtf_tf_rank(node, 1);
    if (count.count != 1 || leading > shape.rank || shape.rank - leading >= DTF_MAX_RANK) {
        dtf_tf_refuse(node, "it needs one number of segments, and ids for the data's first axes");
        return;
    }
    dtf_sizes_append(&rows, dtf_sizes_span(b, &shape, 0, leading));
    dtf_sizes_extend(&rows, &shape, leading, shape.rank);
    dtf_output ids = dtf_build_along(b, dtf_tf_input(node, 1), rows.rank, 0);
    data = dtf_build_reshape(b, data, &rows);
    data = dtf_tf_apply(node, "Select", dtf_build_by_number(b, "Less", ids, 0), neutral, data);
    ids = dtf_build_broadcast(b, dtf_build_by_number(b, "Maximum", ids, 0), &rows);
    rows.of[0] = count.of[0];
    json_t *attrs = json_pack("{s:i, s:s}", "axis", 0, "reduction", node->op);
    dtf_tf_give(node, 0, dtf_build(b, "ScatterAlong", attrs, dtf_build_broadcast(b, neutral, &rows), ids, data));
}

const dtf_tf_op dtf_tf_reduction_ops[] = {
    {"Sum", sum, 2, .max_inputs = 2},
    {"Mean", reduce, 2, .max_inputs = 2},
    {"Max", reduce, 2, .max_inputs = 2},
    {"Min", reduce, 2, .max_inputs = 2},
    {"Prod", reduce, 2, .max_inputs = 2},
    {"Any", any, 2, .max_inputs = 2},
    {"All", all, 2, .max_inputs = 2},
    {"EuclideanNorm", euclidean_norm, 2, .max_inputs = 2},
    {"L2Loss", dtf_tf_same, 1, .max_inputs = 1},
    {"ArgMax", arg_extreme, 2, .max_inputs = 2},
    {"ArgMin", arg_extreme, 2, .max_inputs = 2},
    {"Cumsum", scan, 2, 2, .op = "CumSum"},
    {"Cumprod", scan, 2, 2, .op = "CumProd"},
    {"TopKV2", top_k, 2, 2, .outputs = "values indices", .ignored = "sorted"},
    {"InTopK", in_top_k, 2, .max_inputs = 2},
    {"InTopKV2", in_top_k, 3, .max_inputs = 3},
    {"UnsortedSegmentSum", reduce_segments, 3, 3, .op = "add"},
    {"UnsortedSegmentProd", reduce_segments, 3, 3, .op = "mul"},
    {"UnsortedSegmentMax", reduce_segments, 3, 3, .op = "max"},
    {"UnsortedSegmentMin", reduce_segments, 3, 3, .op = "min"},
    {"Softmax", dtf_tf_same, 1, .max_inputs = 1},
    {"LogSoftmax", dtf_tf_same, 1, .max_inputs = 1},
    {0},
};
