// ONNX's ops that work along axes: reductions, scans and softmax.
#include "import/onnx/node.h"

static json_t *over(const dtf_ints *axes, bool keep) {
    json_t *attrs = json_pack("{s:b}", "keepdims", keep), *list = axes->given ? json_array() : NULL;
    for (int i = 0; i < axes->count; i++)
        json_array_append_new(list, json_integer(axes->values[i]));
    json_object_set_new(attrs, "axis", list);
    return attrs;
}

static dtf_output reduced(dtf_onnx_node *node, dtf_output x) {
    dtf_builder *b = node->builder;
    dtf_ints axes = dtf_onnx_axes(node, 1);
    bool keep = dtf_onnx_int(node, "keepdims", 1), none = dtf_onnx_int(node, "noop_with_empty_axes", 0) && !axes.count;
    axes.given = axes.count > 0;
    dtf_dtype dtype = dtf_spec_of(x).dtype;
    if (none)
        return x;
    return dtf_build_cast(
        b, dtf_build(b, node->op, over(&axes, keep), dtype == DTF_BOOL ? dtf_build_cast(b, x, DTF_UINT8) : x), dtype);
}

static void reduce(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, reduced(node, dtf_onnx_input(node, 0)));
}

static void reduce_l1(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, reduced(node, dtf_onnx_apply(node, "Abs", dtf_onnx_input(node, 0))));
}

static void reduce_sum_square(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, reduced(node, dtf_onnx_apply(node, "Square", dtf_onnx_input(node, 0))));
}

// The length of a vector of zeros has the gradient 0, as in PyTorch.
static dtf_output root_of(dtf_onnx_node *node, dtf_output squares) {
    dtf_output zero = dtf_onnx_apply(node, "Equal", squares, dtf_onnx_number(node, 0, squares));
    dtf_output safe = dtf_onnx_apply(node, "Select", zero, dtf_onnx_number(node, 1, squares), squares);
    return dtf_onnx_apply(node, "Select", zero, squares, dtf_onnx_apply(node, "Sqrt", safe));
}

static void reduce_l2(dtf_onnx_node *node) {
    reduce_sum_square(node);
    dtf_onnx_give(node, 0, root_of(node, node->outputs[0].tensor));
}

static void reduce_log_sum(dtf_onnx_node *node) {
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Log", reduced(node, dtf_onnx_input(node, 0))));
}

static void lp_normalize(dtf_onnx_node *node) {
    dtf_output x = dtf_onnx_input(node, 0);
    int64_t p = dtf_onnx_int(node, "p", 2);
    if (p != 1 && p != 2)
        dtf_onnx_refuse(node, "a \"p\" other than 1 and 2");
    json_t *attrs = over(&(dtf_ints){true, 1, {dtf_onnx_int(node, "axis", -1)}}, true);
    dtf_output norm = dtf_build(node->builder, "Sum", attrs, dtf_onnx_apply(node, p == 1 ? "Abs" : "Square", x));
    dtf_output zero = dtf_onnx_apply(node, "Equal", norm, dtf_onnx_number(node, 0, x));
    norm = dtf_onnx_apply(node, "Select", zero, dtf_onnx_number(node, 1, x), norm);
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Div", x, p == 1 ? norm : dtf_onnx_apply(node, "Sqrt", norm)));
}

static void standardize(dtf_onnx_node *node) {
    dtf_output x = dtf_onnx_input(node, 0);
    dtf_ints axes = dtf_onnx_ints(node, "axes");
    axes = axes.given ? axes : (dtf_ints){true, 3, {0, 2, 3}};
    axes.given = axes.count > 0;
    dtf_output epsilon = dtf_onnx_number(node, dtf_onnx_real(node, "epsilon", 1e-9), x);
    dtf_output centred = dtf_onnx_apply(node, "Sub", x, dtf_build(node->builder, "Mean", over(&axes, true), x));
    dtf_output spread = root_of(node, dtf_build(node->builder, "Variance", over(&axes, true), x));
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Div", centred, dtf_onnx_apply(node, "Add", spread, epsilon)));
}

static void global_pool(dtf_onnx_node *node) {
    dtf_ints axes = {.given = true};
    for (int axis = 2; axis < dtf_onnx_rank(node, 0); axis++)
        axes.values[axes.count++] = axis;
    dtf_onnx_give_op(node, over(&axes, true));
}

static void arg_extreme(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", 0), dtf_onnx_rank(node, 0));
    const dtf_size *size = dtf_size_of(b, x, axis), *last = dtf_size_linear(b, size, 1, -1);
    bool from_end = dtf_onnx_int(node, "select_last_index", 0);
    dtf_output index = dtf_build(b, node->op, json_pack("{s:i}", "axis", axis),
                                 from_end ? dtf_build_slice(b, x, axis, last, size, -1) : x);
    index = from_end ? dtf_onnx_apply(node, "Sub", dtf_build_size(b, last, DTF_INT64), index) : index;
    dtf_onnx_give(node, 0, dtf_onnx_int(node, "keepdims", 1) ? dtf_build_unsqueeze(b, index, axis) : index);
}

static void cumulative_sum(dtf_onnx_node *node) {
    json_t *attrs =
        json_pack("{s:f, s:b, s:b}", "axis", dtf_onnx_known_number(node, 1, "axis", 0), "exclusive",
                  dtf_onnx_int(node, "exclusive", 0) != 0, "reverse", dtf_onnx_int(node, "reverse", 0) != 0);
    dtf_onnx_give(node, 0, dtf_build(node->builder, "CumSum", attrs, dtf_onnx_input(node, 0)));
}

static dtf_output along_last(dtf_onnx_node *node, dtf_output x) {
    dtf_builder *b = node->builder;
    int last = dtf_spec_of(x).shape.rank - 1;
    if (strcmp(node->op, "Hardmax") != 0)
        return dtf_onnx_apply(node, node->op, x);
    dtf_output first = dtf_build_unsqueeze(b, dtf_onnx_apply(node, "ArgMax", x), DTF_MAX(last, 0));
    return dtf_build_cast(b, dtf_onnx_apply(node, "Equal", first, dtf_build_range(b, dtf_size_of(b, x, last))),
                          DTF_FLOAT32);
}

// Before opset 13, all the axes from the given one on count as one.
static void softmax(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    dtf_sizes shape = dtf_sizes_of(b, x), merged = shape;
    int last = shape.rank - 1,
        axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", node->opset < 13 ? 1 : -1), shape.rank);
    merged.rank = axis + 1;
    merged.of[axis] = dtf_sizes_span(b, &shape, axis, shape.rank);
    if (node->opset < 13)
        dtf_onnx_give(node, 0, dtf_build_reshape(b, along_last(node, dtf_build_reshape(b, x, &merged)), &shape));
    else
        dtf_onnx_give(node, 0,
                      dtf_build_move_axis(b, along_last(node, dtf_build_move_axis(b, x, axis, last)), last, axis));
}

const dtf_onnx_op dtf_onnx_reduction_ops[] = {
    {"ReduceSum", reduce, 1, 2, .op = "Sum"},
    {"ReduceMean", reduce, 1, 2, .op = "Mean"},
    {"ReduceMax", reduce, 1, 2, .op = "Max"},
    {"ReduceMin", reduce, 1, 2, .op = "Min"},
    {"ReduceProd", reduce, 1, 2, .op = "Prod"},
    {"ReduceLogSumExp", reduce, 1, 2, .op = "LogSumExp"},
    {"ReduceLogSum", reduce_log_sum, 1, 2, .op = "Sum"},
    {"ReduceL1", reduce_l1, 1, 2, .op = "Sum"},
    {"ReduceL2", reduce_l2, 1, 2, .op = "Sum"},
    {"ReduceSumSquare", reduce_sum_square, 1, 2, .op = "Sum"},
    {"LpNormalization", lp_normalize, 1, .max_inputs = 1},
    {"MeanVarianceNormalization", standardize, 1, .max_inputs = 1},
    {"GlobalAveragePool", global_pool, 1, 1, .op = "Mean"},
    {"GlobalMaxPool", global_pool, 1, 1, .op = "Max"},
    {"ArgMax", arg_extreme, 1, .max_inputs = 1},
    {"ArgMin", arg_extreme, 1, .max_inputs = 1},
    {"CumSum", cumulative_sum, 2, .max_inputs = 2},
    {"Softmax", softmax, 1, .max_inputs = 1},
    {"LogSoftmax", softmax, 1, .max_inputs = 1},
    {"Hardmax", softmax, 1, .max_inputs = 1},
    {0},
};
