// ONNX's ops that draw random numbers. The draws are dtf's own, from train.seed, whatever seed the file gives.
#include <string.h>

#include "import/onnx/node.h"

// Before opset 12 it has no mode, and an export for inference leaves it out. PyTorch also gives none to that of
// scaled_dot_product_attention, which has a rate only in training.
static bool drops_in_training(dtf_onnx_node *node) {
    bool by_pytorch = strcmp(dtf_onnx_text(node->model->onnx->model->producer_name), "pytorch") == 0;
    return node->opset < 12 || (by_pytorch && node->input_count == 2) ||
           dtf_onnx_known_number(node, 2, "training_mode", 0) != 0;
}

static void dropout(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    (void)dtf_onnx_attribute(node, "seed");
    double written = dtf_onnx_real(node, "ratio", 0.5);
    bool trains = drops_in_training(node);
    double rate = trains ? dtf_onnx_known_number(node, 1, "ratio", written) : 0;
    node->model->training_layers += trains;
    dtf_onnx_give(node, 0, rate == 0 ? x : dtf_build(b, "Dropout", json_pack("{s:f}", "rate", rate), x));
    dtf_sizes shape = dtf_sizes_of(b, x);
    if (rate == 0 && dtf_onnx_wants(node, 1))
        dtf_onnx_give(node, 1, dtf_build_broadcast(b, dtf_build_number(b, 1, DTF_BOOL), &shape));
}

static dtf_output shaped_like(dtf_onnx_node *node) {
    (void)dtf_onnx_attribute(node, "seed");
    dtf_ints written = node->input_count ? (dtf_ints){0} : dtf_onnx_ints(node, "shape");
    dtf_sizes shape = {.rank = written.count};
    for (int axis = 0; axis < DTF_MIN(shape.rank, DTF_MAX_RANK); axis++)
        shape.of[axis] = dtf_size_number(node->builder, (double)written.values[axis]);
    return node->input_count ? dtf_onnx_input(node, 0)
                             : dtf_build_broadcast(node->builder, dtf_build_scalar(node->builder, 0), &shape);
}

static void give_scaled(dtf_onnx_node *node, double factor, double offset) {
    if (dtf_onnx_dtype_attribute(node, "dtype", DTF_FLOAT32) != DTF_FLOAT32)
        dtf_onnx_refuse(node, "a \"dtype\" that is not real");
    dtf_output draws = dtf_onnx_apply(node, node->op, shaped_like(node));
    draws = dtf_onnx_apply(node, "Mul", draws, dtf_onnx_number(node, factor, draws));
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Add", draws, dtf_onnx_number(node, offset, draws)));
}

static void uniform(dtf_onnx_node *node) {
    double low = dtf_onnx_real(node, "low", 0);
    give_scaled(node, dtf_onnx_real(node, "high", 1) - low, low);
}

static void normal(dtf_onnx_node *node) {
    give_scaled(node, dtf_onnx_real(node, "scale", 1), dtf_onnx_real(node, "mean", 0));
}

static void bernoulli(dtf_onnx_node *node) {
    dtf_output chance = shaped_like(node),
               drawn = dtf_onnx_apply(node, "Less", dtf_onnx_apply(node, "RandomUniform", chance), chance);
    dtf_onnx_give(node, 0, dtf_build_cast(node->builder, drawn, dtf_onnx_dtype_attribute(node, "dtype", DTF_FLOAT32)));
}

const dtf_onnx_op dtf_onnx_random_ops[] = {
    {"Dropout", dropout, 1, .max_inputs = 3},
    {"RandomUniform", uniform, 0, .max_inputs = 0},
    {"RandomUniformLike", uniform, 1, 1, .op = "RandomUniform"},
    {"RandomNormal", normal, 0, .max_inputs = 0},
    {"RandomNormalLike", normal, 1, 1, .op = "RandomNormal"},
    {"Bernoulli", bernoulli, 1, .max_inputs = 1},
    {0},
};
