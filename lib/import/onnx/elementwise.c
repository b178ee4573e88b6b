// ONNX's ops that compute each element by itself.
#include "import/onnx/node.h"

static void identity(dtf_onnx_node *node) {
    node->outputs[0] = node->inputs[0];
}

static void cast_to(dtf_onnx_node *node, dtf_dtype dtype) {
    (void)dtf_onnx_attribute(node, "saturate"); // both are about 8-bit floats
    (void)dtf_onnx_attribute(node, "round_mode");
    dtf_onnx_give(node, 0, dtf_build_cast(node->builder, dtf_onnx_input(node, 0), dtype));
}

static void cast(dtf_onnx_node *node) {
    if (!dtf_onnx_attribute(node, "to"))
        dtf_onnx_refuse(node, "it has no attribute \"to\"");
    cast_to(node, dtf_onnx_dtype_attribute(node, "to", DTF_FLOAT32));
}

static void cast_like(dtf_onnx_node *node) {
    cast_to(node, dtf_spec_of(dtf_onnx_input(node, 1)).dtype);
}

static bool is_real(dtf_output x) {
    return dtf_spec_of(x).dtype == DTF_FLOAT32;
}

static void divide(dtf_onnx_node *node) {
    node->op = is_real(dtf_onnx_input(node, 0)) ? "Div" : "TruncateDiv";
    dtf_onnx_give_op(node, NULL);
}

static void modulo(dtf_onnx_node *node) {
    dtf_onnx_give_op(node, json_pack("{s:b}", "truncated", dtf_onnx_int(node, "fmod", 0) != 0));
}

// An integer's whole power must not fall short by a rounding.
static void power(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0), y = dtf_onnx_input(node, 1);
    dtf_dtype dtype = dtf_spec_of(x).dtype;
    if (is_real(x) || !is_real(y)) {
        dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Pow", x, dtf_build_cast(b, y, dtype)));
        return;
    }
    dtf_output real = dtf_onnx_apply(node, "Pow", dtf_build_cast(b, x, DTF_FLOAT32), y);
    dtf_output whole = dtf_onnx_apply(node, "Equal", y, dtf_onnx_apply(node, "Abs", dtf_onnx_apply(node, "Floor", y)));
    dtf_onnx_give(
        node, 0,
        dtf_build_cast(b, dtf_onnx_apply(node, "Select", whole, dtf_onnx_apply(node, "Round", real), real), dtype));
}

static void in_turn(dtf_onnx_node *node) {
    dtf_output result = dtf_onnx_input(node, 0);
    for (int i = 1; i < node->input_count; i++) {
        if (!dtf_onnx_input(node, i).node)
            dtf_onnx_refuse(node, "its input %d is left out", i);
        result = dtf_onnx_apply(node, node->op, result, dtf_onnx_input(node, i));
    }
    dtf_onnx_give(node, 0, result);
}

static void mean(dtf_onnx_node *node) {
    in_turn(node);
    dtf_output sum = node->outputs[0].tensor;
    dtf_onnx_give(node, 0, dtf_onnx_apply(node, "Div", sum, dtf_onnx_number(node, node->input_count, sum)));
}

static void clip(dtf_onnx_node *node) {
    dtf_output x = dtf_onnx_input(node, 0), low = dtf_onnx_input(node, 1), high = dtf_onnx_input(node, 2);
    dtf_onnx_give(node, 0,
                  low.node && high.node ? dtf_onnx_apply(node, "Clip", x, low, high)
                  : low.node            ? dtf_onnx_apply(node, "Maximum", x, low)
                  : high.node           ? dtf_onnx_apply(node, "Minimum", x, high)
                                        : x);
}

static void leaky_relu(dtf_onnx_node *node) {
    dtf_onnx_give_op(node, json_pack("{s:f}", "alpha", dtf_onnx_real(node, "alpha", 0.01)));
}

// A gated activation has a second input, by which it is multiplied.
static void give_gated(dtf_onnx_node *node, dtf_output gate) {
    dtf_onnx_give(node, 0, node->input_count > 1 ? dtf_onnx_apply(node, "Mul", gate, dtf_onnx_input(node, 1)) : gate);
}

static void gelu(dtf_onnx_node *node) {
    static const char *const forms[] = {"none", "tanh", NULL};
    json_t *attrs = json_pack("{s:b}", "approximate", dtf_onnx_choice(node, "approximate", forms));
    give_gated(node, dtf_build(node->builder, "Gelu", attrs, dtf_onnx_input(node, 0)));
}

static void swish(dtf_onnx_node *node) {
    dtf_output x = dtf_onnx_input(node, 0), alpha = dtf_onnx_number(node, dtf_onnx_real(node, "alpha", 1), x);
    give_gated(node,
               dtf_onnx_apply(node, "Mul", x, dtf_onnx_apply(node, "Sigmoid", dtf_onnx_apply(node, "Mul", x, alpha))));
}

// Before opset 7 the slopes went along the channels, and not the last axis.
static void parametric_relu(dtf_onnx_node *node) {
    if (node->opset < 7 && dtf_shape_count(&dtf_output_spec(dtf_onnx_input(node, 1))->shape) != 1)
        dtf_onnx_refuse(node, "its form before opset 7");
    dtf_onnx_give_op(node, NULL);
}

// clang-format off
#define UNARY(op) {op, dtf_onnx_same, .min_inputs = 1, .max_inputs = 1}
#define BINARY(onnx, own) {onnx, dtf_onnx_same, 2, 2, .op = (own)}

const dtf_onnx_op dtf_onnx_elementwise_ops[] = {
    {"Identity", identity, 1, 1, .takes_sequences = true},
    {"Cast", cast, 1, .max_inputs = 1},
    {"CastLike", cast_like, 2, .max_inputs = 2},
    BINARY("Add", "Add"), BINARY("Sub", "Sub"), BINARY("Mul", "Mul"),
    {"Div", divide, 2, .max_inputs = 2},
    {"Mod", modulo, 2, .max_inputs = 2},
    {"Pow", power, 2, .max_inputs = 2},
    {"Sum", in_turn, 1, DTF_ONNX_ANY, .op = "Add"},
    {"Mean", mean, 1, DTF_ONNX_ANY, .op = "Add"},
    {"Max", in_turn, 1, DTF_ONNX_ANY, .op = "Maximum"},
    {"Min", in_turn, 1, DTF_ONNX_ANY, .op = "Minimum"},
    {"Clip", clip, 1, .max_inputs = 3},

    BINARY("Equal", "Equal"), BINARY("Greater", "Greater"), BINARY("Less", "Less"),
    BINARY("GreaterOrEqual", "GreaterEqual"), BINARY("LessOrEqual", "LessEqual"),
    BINARY("And", "And"), BINARY("Or", "Or"), BINARY("Xor", "Xor"), UNARY("Not"), UNARY("IsNaN"), UNARY("IsInf"),
    {"Where", dtf_onnx_same, 3, 3, .op = "Select"},

    UNARY("Neg"), UNARY("Abs"), UNARY("Sign"), UNARY("Floor"), UNARY("Ceil"), UNARY("Round"), UNARY("Reciprocal"),
    UNARY("Sqrt"), UNARY("Exp"), UNARY("Expm1"), UNARY("Log"), UNARY("Log1p"), UNARY("Erf"),
    UNARY("Sin"), UNARY("Cos"), UNARY("Tan"), UNARY("Asin"), UNARY("Acos"), UNARY("Atan"),
    UNARY("Sinh"), UNARY("Cosh"), UNARY("Tanh"), UNARY("Asinh"), UNARY("Acosh"), UNARY("Atanh"),

    UNARY("Relu"), UNARY("Sigmoid"), UNARY("Elu"), UNARY("Selu"), UNARY("Celu"), UNARY("HardSigmoid"),
    UNARY("HardSwish"), UNARY("Mish"), UNARY("Softplus"), UNARY("Softsign"), UNARY("ThresholdedRelu"), UNARY("Shrink"),
    {"PRelu", parametric_relu, 2, .max_inputs = 2},
    {"LeakyRelu", leaky_relu, 1, .max_inputs = 1},
    {"Gelu", gelu, 1, .max_inputs = 1},
    {"GeGLU", gelu, 2, .max_inputs = 2},
    {"Swish", swish, 1, .max_inputs = 1},
    {"SwiGLU", swish, 2, .max_inputs = 2},
    {0},
};
// clang-format on
