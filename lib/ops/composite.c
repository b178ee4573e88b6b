// Functions and reductions that are made of other ops. Each gets its gradient, its split rule and every device from
// its parts.
#include "ops/composite.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "ops/binary.h"
#include "ops/infer.h"
#include "ops/ranks.h"
#include "ops/reduce.h"

// --- Functions of each element

static void reciprocal(dtf_composition *c) {
    c->result = dtf_compose_binary(c, "Div", dtf_compose_real(c, 1), c->inputs[0]);
}

static void tangent(dtf_composition *c) {
    dtf_output sine = dtf_compose_unary(c, "Sin", c->inputs[0]);
    c->result = dtf_compose_binary(c, "Div", sine, dtf_compose_unary(c, "Cos", c->inputs[0]));
}

// By the tangent of half the angle, since pi / 2 - Asin(x) would cancel near 1.
static void arc_cosine(dtf_composition *c) {
    dtf_output x = c->inputs[0], below = dtf_compose_binary(c, "Sub", dtf_compose_real(c, 1), x);
    dtf_output square = dtf_compose_binary(c, "Div", below, dtf_compose_with(c, "Add", x, 1));
    c->result = dtf_compose_with(c, "Mul", dtf_compose_unary(c, "Atan", dtf_compose_unary(c, "Sqrt", square)), 2);
}

// exp(x) - 1 and exp(-x) - 1, with the factor that halves them. Far from 0, where exp would overflow before its half
// does, x is one nearer to 0, and the factor makes up for that.
typedef struct {
    dtf_output rising, falling, factor;
} exponentials;

static exponentials exponentials_of(const dtf_composition *c) {
    enum { FAR = 80 };
    dtf_output x = c->inputs[0], far = dtf_compose_with(c, "Greater", dtf_compose_unary(c, "Abs", x), FAR);
    dtf_output nearer = dtf_compose_select(c, far, dtf_compose_binary(c, "Sub", x, dtf_compose_unary(c, "Sign", x)), x);
    dtf_output rising = dtf_compose_unary(c, "Expm1", nearer);
    dtf_output falling = dtf_compose_unary(c, "Expm1", dtf_compose_unary(c, "Neg", nearer));
    dtf_output half = dtf_compose_real(c, 0.5);
    return (exponentials){rising, falling, dtf_compose_select(c, far, dtf_compose_real(c, M_E / 2), half)};
}

static void hyperbolic_sine(dtf_composition *c) {
    exponentials e = exponentials_of(c);
    c->result = dtf_compose_binary(c, "Mul", dtf_compose_binary(c, "Sub", e.rising, e.falling), e.factor);
}

// The product of the two is minus their sum, and its gradient does not cancel near 0.
static void hyperbolic_cosine(dtf_composition *c) {
    exponentials e = exponentials_of(c);
    dtf_output drop = dtf_compose_binary(c, "Mul", dtf_compose_binary(c, "Mul", e.rising, e.falling), e.factor);
    c->result = dtf_compose_binary(c, "Sub", dtf_compose_real(c, 1), drop);
}

typedef dtf_output excess_fn(const dtf_composition *c, dtf_output x);

// log(1 + excess(x)), which for a big x is log(2 x) to the last bit.
static dtf_output inverse_hyperbolic(const dtf_composition *c, dtf_output x, excess_fn *excess) {
    dtf_output big = dtf_compose_with(c, "Greater", x, 0x1p13), harmless = dtf_compose_real(c, 2);
    dtf_output near = dtf_compose_unary(c, "Log1p", excess(c, dtf_compose_select(c, big, harmless, x)));
    dtf_output logarithm = dtf_compose_unary(c, "Log", dtf_compose_select(c, big, x, harmless));
    return dtf_compose_select(c, big, dtf_compose_with(c, "Add", logarithm, M_LN2), near);
}

// x + sqrt(x² + 1) - 1
static dtf_output sine_excess(const dtf_composition *c, dtf_output x) {
    dtf_output root = dtf_compose_unary(c, "Sqrt", dtf_compose_with(c, "Add", dtf_compose_unary(c, "Square", x), 1));
    dtf_output ratio = dtf_compose_binary(c, "Div", x, dtf_compose_with(c, "Add", root, 1));
    return dtf_compose_binary(c, "Mul", x, dtf_compose_with(c, "Add", ratio, 1));
}

// x + sqrt(x² - 1) - 1, and NaN below 1.
static dtf_output cosine_excess(const dtf_composition *c, dtf_output x) {
    dtf_output less = dtf_compose_with(c, "Sub", x, 1), root = dtf_compose_unary(c, "Sqrt", less);
    root = dtf_compose_binary(c, "Mul", root, dtf_compose_unary(c, "Sqrt", dtf_compose_with(c, "Add", x, 1)));
    return dtf_compose_binary(c, "Add", less, root);
}

// Abs would pass no gradient at 0.
static void inverse_hyperbolic_sine(dtf_composition *c) {
    dtf_output x = c->inputs[0], negative = dtf_compose_with(c, "Less", x, 0), one = dtf_compose_real(c, 1);
    dtf_output sign = dtf_compose_select(c, negative, dtf_compose_real(c, -1), one);
    c->result =
        dtf_compose_binary(c, "Mul", inverse_hyperbolic(c, dtf_compose_binary(c, "Mul", x, sign), sine_excess), sign);
}

static void inverse_hyperbolic_cosine(dtf_composition *c) {
    c->result = inverse_hyperbolic(c, c->inputs[0], cosine_excess);
}

static void inverse_hyperbolic_tangent(dtf_composition *c) {
    dtf_output x = c->inputs[0], rising = dtf_compose_unary(c, "Log1p", x);
    dtf_output falling = dtf_compose_unary(c, "Log1p", dtf_compose_unary(c, "Neg", x));
    c->result = dtf_compose_with(c, "Mul", dtf_compose_binary(c, "Sub", rising, falling), 0.5);
}

// --- Reductions

// With the composite's own attributes.
static dtf_output reduced(const dtf_composition *c, const char *op, dtf_output x) {
    return dtf_build(c->builder, op, json_incref(c->attrs), x);
}

static dtf_output reduced_keeping_axes(const dtf_composition *c, const char *op, dtf_output x) {
    return dtf_build(c->builder, op, dtf_attrs_with(c->attrs, "keepdims", json_true()), x);
}

// Reverses the order of the values. Negation would wrap the least integer around, and -1 - x never does.
static dtf_output mirrored(const dtf_composition *c, dtf_output x) {
    dtf_dtype dtype = dtf_spec_of(x).dtype;
    if (dtype == DTF_FLOAT32)
        return dtf_compose_unary(c, "Neg", x);
    return dtf_compose_binary(c, "Sub", dtf_compose_whole(c, dtype == DTF_UINT8 ? UINT8_MAX : -1, x), x);
}

static void minimum(dtf_composition *c) {
    c->result = mirrored(c, reduced(c, "Max", mirrored(c, c->inputs[0])));
}

static void arg_minimum(dtf_composition *c) {
    c->result = reduced(c, "ArgMax", mirrored(c, c->inputs[0]));
}

static dtf_status infer_arg_minimum(const dtf_inference *call) {
    int64_t axis = ((const dtf_argmax_params *)call->params)->axis;
    int along = 0;
    DTF_TRY(dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS));
    DTF_TRY(dtf_infer_axis(call, axis, &along));
    if (call->inputs[0].shape.dims[along] == 0)
        return dtf_invalid("axis %" PRId64 " of %s is empty, so it has no minimum", axis,
                           dtf_infer_input_text(call, 0).chars);
    return DTF_OK;
}

static void variance(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    c->result = reduced(c, "Mean", dtf_compose_binary(c, "SquaredDifference", x, reduced_keeping_axes(c, "Mean", x)));
}

// Any shift gives the same result, so it takes no gradient. An infinite one would give NaN.
static void log_sum_exp(dtf_composition *c) {
    dtf_output x = c->inputs[0], highest = dtf_compose_unary(c, "StopGradient", reduced_keeping_axes(c, "Max", x));
    dtf_output shift = dtf_compose_with(c, "Minimum", dtf_compose_with(c, "Maximum", highest, -FLT_MAX), FLT_MAX);
    dtf_output sum = reduced(c, "Sum", dtf_compose_unary(c, "Exp", dtf_compose_binary(c, "Sub", x, shift)));
    dtf_output logarithm = dtf_compose_unary(c, "Log", sum);
    c->result = dtf_compose_binary(c, "Add", logarithm, reduced(c, "Sum", shift));
}

typedef struct {
    int64_t thresholds;
} auc_params;

static const dtf_field auc_fields[] = {
    {DTF_FIELD(auc_params, thresholds, INT), .fallback = DTF_LEAST_RANKS, .min = 1, .max = 1 << 24},
    {0},
};

static void area_under_curve(dtf_composition *c) {
    json_int_t limit = DTF_MAX(((const auc_params *)c->params)->thresholds, DTF_LEAST_RANKS);
    dtf_output ranks =
        dtf_build(c->builder, "RankScores", json_pack("{s:I}", "limit", limit), c->inputs[0], c->inputs[1]);
    c->result = dtf_compose_unary(c, "AreaUnderCurve", ranks);
}

static const dtf_field arg_minimum_fields[] = {{DTF_FIELD(dtf_argmax_params, axis, INT), .fallback = -1}, {0}};

#define OF_REALS 1, 1, .infer = dtf_infer_same_reals
#define AXES .fields = dtf_reduce_fields, .params_size = sizeof(dtf_reduce_params)
#define FOR_MODELS .flags = DTF_OP_INTERNAL | DTF_OP_FOR_MODELS

const dtf_op dtf_composite_ops[] = {
    {"Reciprocal", "x", "1 / x", OF_REALS, .compose = reciprocal},
    {"Tan", "x", "the tangent", OF_REALS, FOR_MODELS, .compose = tangent},
    {"Acos", "x", "the inverse cosine", OF_REALS, FOR_MODELS, .compose = arc_cosine},
    {"Sinh", "x", "the hyperbolic sine", OF_REALS, FOR_MODELS, .compose = hyperbolic_sine},
    {"Cosh", "x", "the hyperbolic cosine", OF_REALS, FOR_MODELS, .compose = hyperbolic_cosine},
    {"Asinh", "x", "the inverse hyperbolic sine", OF_REALS, FOR_MODELS, .compose = inverse_hyperbolic_sine},
    {"Acosh", "x", "the inverse hyperbolic cosine", OF_REALS, FOR_MODELS, .compose = inverse_hyperbolic_cosine},
    {"Atanh", "x", "the inverse hyperbolic tangent", OF_REALS, FOR_MODELS, .compose = inverse_hyperbolic_tangent},
    {"Min", "x", "the minimum over some axes", 1, 1, AXES, .infer = dtf_infer_arithmetic, .compose = minimum},
    {"ArgMin", "x", "the index of the first minimum along an axis", 1, 1, .fields = arg_minimum_fields,
     .params_size = sizeof(dtf_argmax_params), .infer = infer_arg_minimum, .compose = arg_minimum},
    {"Variance", "x", "the mean squared distance from the mean, over some axes", OF_REALS, AXES, .compose = variance},
    {"LogSumExp", "x", "the logarithm of the sum of exp(x), over some axes", OF_REALS, AXES, .compose = log_sum_exp},
    {"AUC", "scores, labels", "the area under the ROC curve", 2, 2, .fields = auc_fields,
     .params_size = sizeof(auc_params), .compose = area_under_curve},
    {0},
};
