// Special functions, and arithmetic in which a zero wins over an infinity or a NaN. Only models use them.
#include <float.h>
#include <math.h>

#include "ops/arrange.h"
#include "ops/binary.h"
#include "ops/compose.h"
#include "ops/composite.h"
#include "ops/index.h"
#include "ops/infer.h"

// --- Where a zero wins

static dtf_output is_zero(const dtf_composition *c, dtf_output x) {
    return dtf_compose_with(c, "Equal", x, 0);
}

// x, with a number in its place where the condition holds.
static dtf_output unless(const dtf_composition *c, dtf_output condition, double number, dtf_output x) {
    return dtf_compose_select(c, condition, dtf_compose_real(c, number), x);
}

static dtf_output quotient_unless(const dtf_composition *c, dtf_output zero) {
    return unless(c, zero, 0, dtf_compose_binary(c, "Div", c->inputs[0], unless(c, zero, 1, c->inputs[1])));
}

static void divide_no_nan(dtf_composition *c) {
    c->result = quotient_unless(c, is_zero(c, c->inputs[1]));
}

static void x_over_y(dtf_composition *c) {
    c->result = quotient_unless(c, is_zero(c, c->inputs[0]));
}

// A y of 0 still has the slope x, if that is finite.
static void multiply_no_nan(dtf_composition *c) {
    dtf_output x = c->inputs[0], y = c->inputs[1], held = dtf_compose_unary(c, "StopGradient", x);
    dtf_output finite = dtf_compose_with(c, "LessEqual", dtf_compose_unary(c, "Abs", held), FLT_MAX);
    dtf_output harmless = dtf_compose_select(c, finite, held, dtf_compose_real(c, 0));
    c->result = dtf_compose_binary(c, "Mul", dtf_compose_select(c, is_zero(c, y), harmless, x), y);
}

static dtf_output times_logarithm(const dtf_composition *c, const char *logarithm, double its_root) {
    dtf_output x = c->inputs[0], y = unless(c, is_zero(c, x), its_root, c->inputs[1]);
    return dtf_compose_binary(c, "Mul", x, dtf_compose_unary(c, logarithm, y));
}

static void x_log_y(dtf_composition *c) {
    c->result = times_logarithm(c, "Log", 1);
}

static void x_log1p_y(dtf_composition *c) {
    c->result = times_logarithm(c, "Log1p", 0);
}

// --- Activations

// No gradient passes at 0 or at 6. Relu's reads only the result.
static void relu6(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    c->result = dtf_compose_unary(c, "Relu", unless(c, dtf_compose_with(c, "Greater", x, nextafterf(6, 0)), 6, x));
}

static void selu_linear_at_zero(dtf_composition *c) {
    dtf_output x = c->inputs[0], negative = dtf_compose_with(c, "Less", x, 0);
    dtf_output curve = dtf_compose_unary(c, "Expm1", dtf_compose_select(c, negative, x, dtf_compose_real(c, 0)));
    curve = dtf_compose_with(c, "Mul", curve, 1.6732632423543772);
    c->result = dtf_compose_with(c, "Mul", dtf_compose_select(c, negative, curve, x), 1.0507009873554805);
}

// --- Special functions

// -0 counts, as it does in C's atan2.
static dtf_output has_minus_sign(const dtf_composition *c, dtf_output x) {
    dtf_output inverse = dtf_compose_unary(c, "Reciprocal", x);
    return dtf_compose_with(c, "Less", dtf_compose_binary(c, "Add", x, inverse), 0);
}

// The lesser coordinate is divided by the greater, so that both axes have a slope.
static void angle(dtf_composition *c) {
    dtf_output y = c->inputs[0], x = c->inputs[1];
    dtf_output steep = dtf_compose_binary(c, "Greater", dtf_compose_unary(c, "Abs", y), dtf_compose_unary(c, "Abs", x));
    dtf_output lesser = dtf_compose_select(c, steep, dtf_compose_unary(c, "Neg", x), y);
    dtf_output ratio = dtf_compose_binary(c, "DivNoNan", lesser, dtf_compose_select(c, steep, y, x));
    dtf_output nearest_axis = unless(c, steep, M_PI_2, unless(c, has_minus_sign(c, x), M_PI, dtf_compose_real(c, 0)));
    nearest_axis = dtf_compose_select(c, has_minus_sign(c, y), dtf_compose_unary(c, "Neg", nearest_axis), nearest_axis);
    c->result = dtf_compose_binary(c, "Add", nearest_axis, dtf_compose_unary(c, "Atan", ratio));
}

// Where 1 - Erf(x) would cancel, it is the even part of Laplace's continued fraction. Past 11 that is 0 in float32.
static void complementary_error(dtf_composition *c) {
    enum { TERMS = 8, VANISHED = 11 };
    dtf_output x = c->inputs[0], in_tail = dtf_compose_with(c, "Greater", x, 1.5);
    dtf_output far =
        dtf_compose_select(c, in_tail, dtf_compose_with(c, "Minimum", x, VANISHED), dtf_compose_real(c, 2));
    dtf_output square = dtf_compose_unary(c, "Square", far);
    dtf_output fraction = dtf_compose_with(c, "Add", square, 2 * TERMS + 0.5);
    for (int k = TERMS; k > 0; k--) {
        dtf_output rest = dtf_compose_binary(c, "Div", dtf_compose_real(c, k * (k - 0.5)), fraction);
        fraction = dtf_compose_binary(c, "Sub", dtf_compose_with(c, "Add", square, 2 * k - 1.5), rest);
    }
    dtf_output factor = dtf_compose_binary(c, "Div", dtf_compose_with(c, "Mul", far, M_2_SQRTPI / 2), fraction);
    dtf_output tail =
        dtf_compose_binary(c, "Mul", dtf_compose_unary(c, "Exp", dtf_compose_unary(c, "Neg", square)), factor);
    dtf_output near = dtf_compose_binary(c, "Sub", dtf_compose_real(c, 1), dtf_compose_unary(c, "Erf", x));
    c->result = dtf_compose_select(c, in_tail, tail, near);
}

// Stirling's series at z = x + 4, less the logarithms of x to x + 3. Those are taken of ratios to z, which cancel less.
static dtf_output log_gamma_of_positive(const dtf_composition *c, dtf_output x) {
    static const double series[] = {-1. / 1680, 1. / 1260, -1. / 360, 1. / 12};
    enum { SHIFT = 4 };
    dtf_output z = dtf_compose_with(c, "Add", x, SHIFT), inverse = dtf_compose_unary(c, "Reciprocal", z);
    dtf_output sum = dtf_compose_real(c, 0), square = dtf_compose_unary(c, "Square", inverse);
    for (size_t i = 0; i < DTF_COUNT(series); i++)
        sum = dtf_compose_with(c, "Add", dtf_compose_binary(c, "Mul", sum, square), series[i]);
    sum = dtf_compose_with(c, "Add", dtf_compose_binary(c, "Mul", sum, inverse), log(2 * M_PI) / 2 - SHIFT);
    dtf_output ratios = dtf_compose_binary(c, "Mul", x, inverse);
    for (int i = 1; i < SHIFT; i++)
        ratios = dtf_compose_binary(c, "Mul", ratios,
                                    dtf_compose_binary(c, "Mul", dtf_compose_with(c, "Add", x, i), inverse));
    dtf_output main = dtf_compose_binary(c, "Mul", dtf_compose_with(c, "Sub", x, 0.5), dtf_compose_unary(c, "Log", z));
    sum = dtf_compose_binary(c, "Sub", sum, dtf_compose_unary(c, "Log", ratios));
    return dtf_compose_binary(c, "Add", dtf_compose_binary(c, "Sub", main, x), sum);
}

// Below 0 by Euler's reflection.
static void log_gamma(dtf_composition *c) {
    dtf_output x = c->inputs[0], negative = dtf_compose_with(c, "Less", x, 0);
    dtf_output mirror = dtf_compose_binary(c, "Sub", dtf_compose_real(c, 1), x);
    dtf_output direct = log_gamma_of_positive(c, dtf_compose_select(c, negative, mirror, x));
    dtf_output turn = dtf_compose_binary(c, "Sub", x, dtf_compose_unary(c, "Round", x));
    turn = dtf_compose_with(c, "Mul", dtf_compose_select(c, negative, turn, dtf_compose_real(c, 0.5)), M_PI);
    dtf_output sine = dtf_compose_with(c, "Div", dtf_compose_unary(c, "Abs", dtf_compose_unary(c, "Sin", turn)), M_PI);
    dtf_output reflected = dtf_compose_binary(c, "Add", direct, dtf_compose_unary(c, "Log", sine));
    c->result = dtf_compose_select(c, negative, dtf_compose_unary(c, "Neg", reflected), direct);
}

// --- Running products

// Each round multiplies by the product that ends twice as far back.
static dtf_output product_by_doubling(const dtf_composition *c, dtf_output x, int axis, int64_t length) {
    const dtf_cumsum_params *params = c->params;
    dtf_builder *b = c->builder;
    dtf_output one = dtf_compose_whole(c, 1, x);
    for (int64_t reach = params->exclusive ? 0 : 1; reach < length; reach = reach ? 2 * reach : 1) {
        double shift = (double)DTF_MAX(reach, 1) * (params->reverse ? -1 : 1);
        dtf_output earlier =
            dtf_build_pad(b, x, axis, dtf_size_number(b, shift), dtf_size_number(b, -shift), DTF_PAD_CONSTANT, one);
        x = reach ? dtf_compose_binary(c, "Mul", x, earlier) : earlier;
    }
    return x;
}

static dtf_output running_count(const dtf_composition *c, dtf_output holds) {
    return dtf_build(c->builder, "CumSum", json_incref(c->attrs), dtf_build_cast(c->builder, holds, DTF_INT32));
}

static dtf_output product_by_logarithms(const dtf_composition *c, dtf_output x) {
    dtf_builder *b = c->builder;
    dtf_output logarithms = dtf_compose_unary(c, "Log", dtf_compose_unary(c, "Abs", unless(c, is_zero(c, x), 1, x)));
    dtf_output size = dtf_compose_unary(c, "Exp", dtf_build(b, "CumSum", json_incref(c->attrs), logarithms));
    dtf_output odd = dtf_build_by_number(b, "Mod", running_count(c, dtf_compose_with(c, "Less", x, 0)), 2);
    dtf_output product =
        dtf_compose_select(c, dtf_build_cast(b, odd, DTF_BOOL), dtf_compose_unary(c, "Neg", size), size);
    return unless(c, dtf_build_cast(b, running_count(c, is_zero(c, x)), DTF_BOOL), 0, product);
}

// A factor of 0 gets no gradient.
static void running_product(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    dtf_spec spec = dtf_spec_of(x);
    int axis = dtf_axis_index(((const dtf_cumsum_params *)c->params)->axis, spec.shape.rank);
    int64_t length = spec.shape.dims[axis];
    if (length >= 0)
        c->result =
            product_by_doubling(c, spec.dtype == DTF_FLOAT32 ? unless(c, is_zero(c, x), 0, x) : x, axis, length);
    else if (spec.dtype == DTF_FLOAT32)
        c->result = product_by_logarithms(c, x);
    else
        dtf_build_failure(c->builder, dtf_invalid("integers along an axis whose size the data sets"));
}

static dtf_status infer_running_product(const dtf_inference *call) {
    DTF_TRY(dtf_infer_axis(call, ((const dtf_cumsum_params *)call->params)->axis, &(int){0}));
    return dtf_infer_arithmetic(call);
}

static const dtf_field running_fields[] = {
    {DTF_FIELD(dtf_cumsum_params, axis, INT), .required = true},
    {DTF_FIELD(dtf_cumsum_params, exclusive, BOOL)},
    {DTF_FIELD(dtf_cumsum_params, reverse, BOOL)},
    {0},
};

#define UNARY 1, 1, DTF_MODELS_ONLY, .infer = dtf_infer_same_reals
#define BINARY 2, 2, DTF_MODELS_ONLY, .infer = dtf_infer_arithmetic

const dtf_op dtf_special_ops[] = {
    {"DivNoNan", "x, y", "x / y, and 0 where y is 0", BINARY, .compose = divide_no_nan},
    {"MulNoNan", "x, y", "x times y, and 0 where y is 0", BINARY, .compose = multiply_no_nan},
    {"Xdivy", "x, y", "x / y, and 0 where x is 0", BINARY, .compose = x_over_y},
    {"Xlogy", "x, y", "x log(y), and 0 where x is 0", BINARY, .compose = x_log_y},
    {"Xlog1py", "x, y", "x log(1 + y), and 0 where x is 0", BINARY, .compose = x_log1p_y},
    {"Relu6", "x", "x, held between 0 and 6", UNARY, .compose = relu6},
    {"SeluLinearAtZero", "x", "Selu, whose slope at 0 is that above it", UNARY, .compose = selu_linear_at_zero},
    {"Atan2", "y, x", "the angle of the point (x, y)", BINARY, .compose = angle},
    {"Erfc", "x", "1 - Erf(x), precise where that is small", UNARY, .compose = complementary_error},
    {"Lgamma", "x", "the logarithm of the gamma function's absolute value", UNARY, .compose = log_gamma},
    {"CumProd", "x", "the running products along an axis", 1, 1, DTF_MODELS_ONLY, .fields = running_fields,
     .params_size = sizeof(dtf_cumsum_params), .infer = infer_running_product, .compose = running_product},
    {0},
};
