// ONNX's normalizations.
#include "import/onnx/node.h"
#include "ops/compose.h"

static json_t *with_epsilon(dtf_onnx_node *node) {
    (void)dtf_onnx_attribute(node, "stash_type"); // all is float32
    return json_pack("{s:f}", "epsilon", dtf_onnx_real(node, "epsilon", 1e-5));
}

// The op on all the inputs, of which the first has its channels second.
static void give_by_channel(dtf_onnx_node *node, json_t *attrs) {
    enum { MOST_INPUTS = 5 };
    dtf_builder *b = node->builder;
    int last = dtf_onnx_rank(node, 0) - 1;
    if (last < 1)
        dtf_onnx_refuse(node, "an input without channels");
    dtf_output inputs[MOST_INPUTS] = {dtf_build_move_axis(b, dtf_onnx_input(node, 0), 1, last)};
    for (int i = 1; i < node->input_count; i++)
        inputs[i] = dtf_onnx_input(node, i);
    dtf_onnx_give(node, 0,
                  dtf_build_move_axis(b, dtf_build_from(b, node->op, attrs, inputs, node->input_count), last, 1));
}

static const dtf_weight *weight_of(const dtf_onnx_node *node, int input) {
    const dtf_node *source = dtf_onnx_input(node, input).node;
    return dtf_node_is(source, "Variable") ? dtf_map_get(node->weights, source->name) : NULL;
}

// Where there are no moving statistics to keep, the batch's own serve outside training too.
static void normalize_by_batch(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    int rank = dtf_onnx_rank(node, 0), channels = dtf_onnx_axis(node, 1, rank);
    json_auto_t *across = json_pack("{s:[]}", "axis");
    for (int axis = 0; axis < rank; axis++)
        if (axis != channels)
            json_array_append_new(json_object_get(across, "axis"), json_integer(axis));
    dtf_output own[] = {dtf_build(b, "Mean", json_incref(across), x), dtf_build(b, "Variance", json_incref(across), x)};
    dtf_output padded = dtf_build_by_number(b, "Add", own[1], dtf_onnx_real(node, "epsilon", 1e-5));
    dtf_output factor = dtf_onnx_apply(node, "Mul", dtf_onnx_apply(node, "Rsqrt", padded), dtf_onnx_input(node, 1));
    dtf_output y = dtf_onnx_apply(node, "Sub", x, dtf_build_along(b, own[0], rank, channels));
    y = dtf_onnx_apply(node, "Mul", y, dtf_build_along(b, factor, rank, channels));
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Add", y, dtf_build_along(b, dtf_onnx_input(node, 2), rank, channels)));
    double momentum = dtf_onnx_real(node, "momentum", 0.9);
    for (int i = 0; i < 2; i++)
        dtf_onnx_give(node, 1 + i,
                      dtf_onnx_apply(node, "Add", dtf_build_by_number(b, "Mul", dtf_onnx_input(node, 3 + i), momentum),
                                     dtf_build_by_number(b, "Mul", own[i], 1 - momentum)));
}

static void batch_norm(dtf_onnx_node *node) {
    bool trains = node->opset < 14 ? node->output_count > 1 : dtf_onnx_int(node, "training_mode", 0) != 0;
    *(trains ? &node->model->training_layers : &node->model->inference_norms) += 1;
    const dtf_weight *mean = weight_of(node, 3), *variance = weight_of(node, 4);
    if (trains && !mean && !variance) {
        normalize_by_batch(node);
        return;
    }
    if (trains && (!mean || !variance))
        dtf_onnx_refuse(node, "training mode, with only one of its moving statistics an initializer");
    bool moves = trains && mean && variance && dtf_weight_may_change(mean) && dtf_weight_may_change(variance);
    json_t *attrs = with_epsilon(node);
    json_object_set_new(attrs, "momentum", json_real(dtf_onnx_real(node, "momentum", 0.9)));
    json_object_set_new(attrs, "statistics", json_string(moves ? "batch" : "moving"));
    give_by_channel(node, attrs);
}

// The axes from `axis` on as one, to which the scale or offset broadcasts.
static dtf_output spread_flat(dtf_onnx_node *node, dtf_output x, const dtf_sizes *shape, int axis) {
    dtf_sizes tail = {.rank = shape->rank - axis};
    for (int i = 0; i < tail.rank; i++)
        tail.of[i] = shape->of[axis + i];
    dtf_sizes flat = {1, {dtf_sizes_span(node->builder, &tail, 0, tail.rank)}};
    return dtf_build_reshape(node->builder, dtf_build_broadcast(node->builder, x, &tail), &flat);
}

// `offset` is "none" for an op that has none. Takes over the reference to `attrs`.
static dtf_output normalize_from(dtf_onnx_node *node, const char *op, json_t *attrs, int axis, dtf_output scale,
                                 dtf_output offset) {
    dtf_builder *b = node->builder;
    dtf_sizes shape = dtf_sizes_of(b, dtf_onnx_input(node, 0)), merged = shape;
    merged.rank = axis + 1;
    merged.of[axis] = dtf_sizes_span(b, &shape, axis, shape.rank);
    dtf_output inputs[] = {dtf_build_reshape(b, dtf_onnx_input(node, 0), &merged),
                           spread_flat(node, scale, &shape, axis),
                           offset.node ? spread_flat(node, offset, &shape, axis) : offset};
    return dtf_build_reshape(b, dtf_build_from(b, op, attrs, inputs, offset.node ? 3 : 2), &shape);
}

static void give_statistics(dtf_onnx_node *node, int axis) {
    dtf_output x = dtf_onnx_input(node, 0);
    json_auto_t *attrs = json_pack("{s:b, s:[]}", "keepdims", true, "axis");
    for (; axis < dtf_onnx_rank(node, 0); axis++)
        json_array_append_new(json_object_get(attrs, "axis"), json_integer(axis));
    dtf_output variance = dtf_build(node->builder, "Variance", json_incref(attrs), x);
    variance = dtf_onnx_apply(node, "Add", variance, dtf_onnx_number(node, dtf_onnx_real(node, "epsilon", 1e-5), x));
    dtf_onnx_give(node, 1, dtf_build(node->builder, "Mean", json_incref(attrs), x));
    dtf_onnx_give(node, 2, dtf_onnx_apply(node, "Rsqrt", variance));
}

static void layer_norm(dtf_onnx_node *node) {
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", -1), dtf_onnx_rank(node, 0));
    dtf_output offset = node->input_count > 2 ? dtf_onnx_input(node, 2) : dtf_build_scalar(node->builder, 0);
    dtf_onnx_give(node, 0,
                  normalize_from(node, "LayerNorm", with_epsilon(node), axis, dtf_onnx_input(node, 1), offset));
    if (dtf_onnx_wants(node, 1) || dtf_onnx_wants(node, 2))
        give_statistics(node, axis);
}

static void rms_norm(dtf_onnx_node *node) {
    int axis = dtf_onnx_axis(node, dtf_onnx_int(node, "axis", -1), dtf_onnx_rank(node, 0));
    dtf_onnx_give(node, 0,
                  normalize_from(node, "RmsNorm", with_epsilon(node), axis, dtf_onnx_input(node, 1), (dtf_output){0}));
}

static void give_groups(dtf_onnx_node *node, int64_t groups) {
    json_t *attrs = with_epsilon(node);
    json_object_set_new(attrs, "groups", json_integer(groups));
    give_by_channel(node, attrs);
}

// PyTorch writes GroupNorm as one of these on [batch, groups, rest], where the rest already comes last.
static void instance_norm(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    if (dtf_onnx_rank(node, 0) != 3) {
        give_groups(node, dtf_spec_of(dtf_onnx_input(node, 1)).shape.dims[0]);
        return;
    }
    dtf_output y =
        normalize_from(node, "LayerNorm", with_epsilon(node), 2, dtf_build_scalar(b, 1), dtf_build_scalar(b, 0));
    y = dtf_onnx_apply(node, "Mul", y, dtf_build_unsqueeze(b, dtf_onnx_input(node, 1), 1));
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Add", y, dtf_build_unsqueeze(b, dtf_onnx_input(node, 2), 1)));
}

static void group_norm(dtf_onnx_node *node) {
    give_groups(node, dtf_onnx_int(node, "num_groups", 0));
}

static void local_response_norm(dtf_onnx_node *node) {
    give_by_channel(node, json_pack("{s:I, s:f, s:f, s:f}", "size", (json_int_t)dtf_onnx_int(node, "size", 0), "alpha",
                                    dtf_onnx_real(node, "alpha", 1e-4), "beta", dtf_onnx_real(node, "beta", 0.75),
                                    "bias", dtf_onnx_real(node, "bias", 1)));
}

const dtf_onnx_op dtf_onnx_norm_ops[] = {
    {"BatchNormalization", batch_norm, 5, 5, .op = "BatchNorm"},
    {"LayerNormalization", layer_norm, 2, .max_inputs = 3},
    {"RMSNormalization", rms_norm, 2, .max_inputs = 2},
    {"InstanceNormalization", instance_norm, 3, 3, .op = "GroupNorm"},
    {"GroupNormalization", group_norm, 3, 3, .op = "GroupNorm"},
    {"LRN", local_response_norm, 1, 1, .op = "LocalResponseNorm"},
    {0},
};
