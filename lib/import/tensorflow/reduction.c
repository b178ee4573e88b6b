// TensorFlow's ops that work along axes: reductions, scans and softmax.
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

// The older forms of TopK and InTopK have it as an attribute.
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

const dtf_tf_op dtf_tf_reduction_ops[] = {
    {"Sum", reduce, 2, .max_inputs = 2},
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
    {"TopKV2", top_k, 2, 2, .outputs = "values indices", .ignored = "sorted"},
    {"Softmax", dtf_tf_same, 1, .max_inputs = 1},
    {"LogSoftmax", dtf_tf_same, 1, .max_inputs = 1},
    {0},
};
