// TensorFlow's ops that compute each element by itself.
#include <float.h>

#include "import/tensorflow/spellings.h"
#include "ops/compose.h"

static bool is_real(dtf_output x) {
    return dtf_spec_of(x).dtype == DTF_FLOAT32;
}

// --- Types

// dtf holds some integers in a wider dtype, so their overflow is spelt out. `attribute` has the type.
static dtf_output wrapped(dtf_tf_node *node, dtf_output x, const char *attribute) {
    const Tf__Value *type = dtf_tf_attribute(node, attribute);
    dtf_number_type stored;
    if (!type || type->kind_case != TF__VALUE__KIND_TYPE || !dtf_tf_number_type(type->type, &stored))
        return x;
    bool is_signed = stored == DTF_NUMBER_I8 || stored == DTF_NUMBER_I16;
    if (!is_signed && stored != DTF_NUMBER_U16 && stored != DTF_NUMBER_U32)
        return x;
    double span = (double)(UINT64_C(1) << 8 * dtf_number_size(stored)), least = is_signed ? -span / 2 : 0;
    dtf_builder *b = node->builder;
    return dtf_build_by_number(b, "Add", dtf_build_by_number(b, "Mod", dtf_build_by_number(b, "Sub", x, least), span),
                               least);
}

static void cast(dtf_tf_node *node) {
    if (!dtf_tf_attribute(node, "DstT"))
        dtf_tf_refuse(node, "it has no attribute \"DstT\"");
    dtf_output x = dtf_tf_input(node, 0);
    dtf_output y = dtf_build_cast(node->builder, x, dtf_tf_dtype_attribute(node, "DstT", DTF_FLOAT32));
    dtf_tf_give(node, 0, dtf_spec_of(x).dtype == DTF_BOOL ? y : wrapped(node, y, "DstT"));
}

// --- Arithmetic

static void arithmetic(dtf_tf_node *node) {
    dtf_tf_same(node);
    dtf_tf_give(node, 0, wrapped(node, node->outputs.items[0].tensor, "T"));
}

static void multiply(dtf_tf_node *node) {
    arithmetic(node);
    dtf_tf_give(node, 0, dtf_tf_match_dropout(node, dtf_tf_match_gelu(node, node->outputs.items[0].tensor)));
}

static void divide(dtf_tf_node *node) {
    node->op = is_real(dtf_tf_input(node, 0)) ? "Div" : "TruncateDiv";
    dtf_tf_same(node);
    dtf_tf_give(node, 0, dtf_tf_match_dropout(node, node->outputs.items[0].tensor));
}

// Most losses end by dividing so by the batch's size, which is never 0.
static void divide_no_nan(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output y = dtf_tf_input(node, 1);
    if (!dtf_tf_rank(node, 1) && dtf_is_fixed(node->knowledge, y) &&
        dtf_size_is(dtf_size_equal(b, *dtf_known(node->knowledge, y), dtf_size_number(b, 0)), 0))
        node->op = "Div";
    dtf_tf_same(node);
}

static void truncate_divide(dtf_tf_node *node) {
    divide(node);
    dtf_output quotient = node->outputs.items[0].tensor;
    if (is_real(quotient))
        dtf_tf_give(node, 0,
                    dtf_tf_apply(node, "Select", dtf_build_by_number(node->builder, "Less", quotient, 0),
                                 dtf_tf_apply(node, "Ceil", quotient), dtf_tf_apply(node, "Floor", quotient)));
}

static void truncated_remainder(dtf_tf_node *node) {
    dtf_tf_give_op(node, json_pack("{s:b}", "truncated", true));
}

static void clip(dtf_tf_node *node) {
    dtf_output lowered = dtf_tf_apply(node, "Minimum", dtf_tf_input(node, 0), dtf_tf_input(node, 2));
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Maximum", lowered, dtf_tf_input(node, 1)));
}

static void bias_add(dtf_tf_node *node) {
    static const char *const formats[] = {"NHWC", "NCHW", NULL};
    int rank = dtf_tf_rank(node, 0);
    if (dtf_tf_choice(node, "data_format", formats) == 0 || rank <= 2)
        dtf_tf_same(node);
    else
        dtf_tf_give(node, 0,
                    dtf_tf_apply(node, "Add", dtf_tf_input(node, 0),
                                 dtf_build_along(node->builder, dtf_tf_input(node, 1), rank, 1)));
}

static void leaky_relu(dtf_tf_node *node) {
    dtf_tf_give_op(node, json_pack("{s:f}", "alpha", dtf_tf_real(node, "alpha", 0.2)));
}

// --- Conditions

static void is_finite(dtf_tf_node *node) {
    dtf_output size = dtf_tf_apply(node, "Abs", dtf_tf_input(node, 0));
    dtf_tf_give(node, 0, dtf_build_by_number(node->builder, "LessEqual", size, FLT_MAX));
}

// Only as Keras 3 takes the sign bit of a real, in each argmax and argmin.
static void sign_bit(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_tf_place bits = dtf_tf_origin(dtf_tf_source(node->place, 0));
    dtf_output mask = dtf_tf_input(node, 1), x = {0};
    double number;
    if (dtf_tf_is(bits.vertex, "Bitcast") && dtf_fixed_number(node->knowledge, mask, &number) && number == INT32_MIN) {
        const Tf__Value *type = dtf_tf_find_attribute(bits.vertex->proto, "T");
        if (type && type->kind_case == TF__VALUE__KIND_TYPE && type->type == DTF_TF_FLOAT)
            x = dtf_tf_tensor_at(node, dtf_tf_source(bits, 0));
    }
    if (!x.node) {
        dtf_tf_refuse(node, "other than for the sign of a float32");
        return;
    }
    dtf_output least = dtf_tf_apply(node, "Minimum", x, dtf_tf_apply(node, "Reciprocal", x)); // 1 / -0 is negative
    dtf_output is_negative = dtf_build_by_number(b, "Less", least, 0);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", is_negative, mask, dtf_tf_number(node, 0, mask)));
}

static void approximately_equal(dtf_tf_node *node) {
    dtf_output gap = dtf_tf_apply(node, "Abs", dtf_tf_apply(node, "Sub", dtf_tf_input(node, 0), dtf_tf_input(node, 1)));
    dtf_tf_give(node, 0, dtf_build_by_number(node->builder, "LessEqual", gap, dtf_tf_real(node, "tolerance", 1e-5)));
}

static void give_chosen(dtf_tf_node *node, dtf_output condition) {
    dtf_output chosen = dtf_tf_apply(node, "Select", condition, dtf_tf_input(node, 1), dtf_tf_input(node, 2));
    dtf_tf_give(node, 0, dtf_tf_match_dropout(node, chosen));
}

static void select_elements(dtf_tf_node *node) {
    give_chosen(node, dtf_tf_input(node, 0));
}

// A vector chooses whole rows.
static void select_rows(dtf_tf_node *node) {
    dtf_output condition = dtf_tf_input(node, 0);
    if (dtf_tf_rank(node, 0) == 1 && dtf_tf_rank(node, 1) > 1)
        condition = dtf_build_along(node->builder, condition, dtf_tf_rank(node, 1), 0);
    give_chosen(node, condition);
}

// The number of boundaries that are not above x.
static void bucketize(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    const Tf__Value *value = dtf_tf_attribute(node, "boundaries");
    const Tf__Value__List *list = value && value->kind_case == TF__VALUE__KIND_LIST ? value->list : NULL;
    dtf_spec spec = {DTF_FLOAT32, .shape = {1, {list ? (int64_t)list->n_reals : 0}}};
    if ((b->status = dtf_make_room_for_constant(b, &spec)))
        return;
    dtf_output x = dtf_build_cast(b, dtf_tf_input(node, 0), DTF_FLOAT32);
    x = dtf_build_unsqueeze(b, x, dtf_spec_of(x).shape.rank);
    dtf_output below = dtf_tf_apply(node, "Less", x, dtf_build_constant(b, &spec, list ? list->reals : NULL));
    dtf_output passed = dtf_build_cast(b, dtf_tf_apply(node, "Not", below), DTF_INT32);
    dtf_tf_give(node, 0, dtf_build(b, "Sum", dtf_axis_attrs(-1), passed));
}

// clang-format off
#define UNARY(op) {op, dtf_tf_same, .min_inputs = 1, .max_inputs = 1}
#define BINARY(theirs, own) {theirs, dtf_tf_same, 2, 2, .op = (own)}
#define EQUALITY(op) {op, dtf_tf_same, 2, 2, .ignored = "incompatible_shape_error"}

const dtf_tf_op dtf_tf_elementwise_ops[] = {
    {"Cast", cast, 1, 1, .ignored = "Truncate"},
    {"Add", arithmetic, 2, .max_inputs = 2},
    {"AddV2", arithmetic, 2, 2, .op = "Add"},
    {"Sub", arithmetic, 2, .max_inputs = 2},
    {"Mul", multiply, 2, .max_inputs = 2},
    {"Pow", arithmetic, 2, .max_inputs = 2},
    {"Neg", arithmetic, 1, .max_inputs = 1},
    {"Square", arithmetic, 1, .max_inputs = 1},
    {"AddN", arithmetic, 1, .max_inputs = DTF_TF_ANY},
    {"AccumulateNV2", arithmetic, 1, DTF_TF_ANY, "AddN", .ignored = "shape"},
    {"BiasAdd", bias_add, 2, .max_inputs = 2},
    {"BiasAddV1", bias_add, 2, 2, .op = "BiasAdd"},
    {"Div", divide, 2, .max_inputs = 2},
    {"RealDiv", divide, 2, .max_inputs = 2},
    {"DivNoNan", divide_no_nan, 2, .max_inputs = 2},
    {"TruncateDiv", truncate_divide, 2, .max_inputs = 2},
    {"Mod", truncated_remainder, 2, .max_inputs = 2},
    {"TruncateMod", truncated_remainder, 2, 2, .op = "Mod"},
    BINARY("FloorDiv", "FloorDiv"), BINARY("FloorMod", "Mod"), BINARY("SquaredDifference", "SquaredDifference"),
    BINARY("Maximum", "Maximum"), BINARY("Minimum", "Minimum"),
    BINARY("MulNoNan", "MulNoNan"), BINARY("Xdivy", "Xdivy"),
    BINARY("Xlogy", "Xlogy"), BINARY("Xlog1py", "Xlog1py"), BINARY("Atan2", "Atan2"),
    {"ClipByValue", clip, 3, .max_inputs = 3},

    EQUALITY("Equal"), EQUALITY("NotEqual"), BINARY("Greater", "Greater"), BINARY("Less", "Less"),
    BINARY("GreaterEqual", "GreaterEqual"), BINARY("LessEqual", "LessEqual"),
    BINARY("LogicalAnd", "And"), BINARY("LogicalOr", "Or"), UNARY("IsInf"),
    {"LogicalNot", dtf_tf_same, 1, 1, .op = "Not"},
    {"IsNan", dtf_tf_same, 1, 1, .op = "IsNaN"},
    {"IsFinite", is_finite, 1, .max_inputs = 1},
    {"BitwiseAnd", sign_bit, 2, 2, .lazy = 1},
    {"ApproximateEqual", approximately_equal, 2, .max_inputs = 2},
    {"Bucketize", bucketize, 1, .max_inputs = 1},
    {"Select", select_rows, 3, .max_inputs = 3},
    {"SelectV2", select_elements, 3, .max_inputs = 3},

    {"Rint", dtf_tf_same, 1, 1, .op = "Round"},
    {"Inv", dtf_tf_same, 1, 1, .op = "Reciprocal"},
    UNARY("Abs"), UNARY("Sign"), UNARY("Floor"), UNARY("Ceil"), UNARY("Round"),
    UNARY("Reciprocal"), UNARY("Sqrt"), UNARY("Rsqrt"),
    UNARY("Exp"), UNARY("Expm1"), UNARY("Log"), UNARY("Log1p"), UNARY("Erf"), UNARY("Erfc"), UNARY("Lgamma"),
    UNARY("Sin"), UNARY("Cos"), UNARY("Tan"), UNARY("Asin"), UNARY("Acos"), UNARY("Atan"),
    UNARY("Sinh"), UNARY("Cosh"), UNARY("Tanh"), UNARY("Asinh"), UNARY("Acosh"), UNARY("Atanh"),

    UNARY("Relu"), UNARY("Relu6"), UNARY("Sigmoid"), UNARY("Elu"), UNARY("Softplus"), UNARY("Softsign"),
    {"Selu", dtf_tf_same, 1, 1, .op = "SeluLinearAtZero"},
    {"LeakyRelu", leaky_relu, 1, .max_inputs = 1},
    {0},
};
// clang-format on
