// Ops that are made of others. Each gets its gradient, its split rule and every device from its parts.
#include <math.h>

#include "ir/builder.h"
#include "ops/infer.h"
#include "ops/ranks.h"
#include "ops/reduce.h"

static dtf_output apply(const dtf_composition *c, const char *op, dtf_output x) {
    return dtf_build(c->builder, op, NULL, x);
}

static dtf_output combine(const dtf_composition *c, const char *op, dtf_output x, dtf_output y) {
    return dtf_build(c->builder, op, NULL, x, y);
}

static dtf_output number(const dtf_composition *c, double value) {
    return dtf_build_scalar(c->builder, value);
}

// The loss of a logit whose label is 0 is just that, and neither overflows nor loses a small result.
static void softplus(dtf_composition *c) {
    c->result = combine(c, "SigmoidCrossEntropy", c->inputs[0], apply(c, "ZerosLike", c->inputs[0]));
}

static void silu(dtf_composition *c) {
    c->result = combine(c, "Mul", c->inputs[0], apply(c, "Sigmoid", c->inputs[0]));
}

typedef struct {
    double alpha;
} leaky_params;

static const dtf_field leaky_fields[] = {{DTF_FIELD(leaky_params, alpha, REAL), .fallback = 0.2}, {0}};

static void leaky_relu(dtf_composition *c) {
    dtf_output x = c->inputs[0], alpha = number(c, ((const leaky_params *)c->params)->alpha);
    dtf_output positive = combine(c, "Greater", x, number(c, 0));
    c->result = dtf_build(c->builder, "Select", NULL, positive, x, combine(c, "Mul", x, alpha));
}

// Reverses the order of the values. Negation would wrap the least integer around, and -1 - x never does.
static dtf_output mirrored(const dtf_composition *c, dtf_output x) {
    dtf_dtype dtype = dtf_spec_of(x).dtype;
    if (dtype == DTF_FLOAT32)
        return apply(c, "Neg", x);
    json_t *attrs = json_pack("{s:i, s:s}", "value", dtype == DTF_UINT8 ? 255 : -1, "dtype", dtf_dtype_names[dtype]);
    return combine(c, "Sub", dtf_build_from(c->builder, "Const", attrs, NULL, 0), x);
}

static void minimum(dtf_composition *c) {
    c->result = mirrored(c, dtf_build(c->builder, "Max", json_incref(c->attrs), mirrored(c, c->inputs[0])));
}

static void variance(dtf_composition *c) {
    dtf_output mean = dtf_build(c->builder, "Mean", dtf_attrs_with(c->attrs, "keepdims", json_true()), c->inputs[0]);
    dtf_output squares = combine(c, "SquaredDifference", c->inputs[0], mean);
    c->result = dtf_build(c->builder, "Mean", json_incref(c->attrs), squares);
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
    c->result = apply(c, "AreaUnderCurve", ranks);
}

static dtf_status of_numbers(const dtf_inference *call) {
    return dtf_infer_dtypes(call, 0, 0, DTF_NUMBERS);
}

#define OF_REALS 1, 1, .infer = dtf_infer_same_reals
#define AXES .fields = dtf_reduce_fields, .params_size = sizeof(dtf_reduce_params)

const dtf_op dtf_composite_ops[] = {
    {"Softplus", "x", "log(1 + exp(x))", OF_REALS, .compose = softplus},
    {"Silu", "x", "x times Sigmoid(x)", OF_REALS, .compose = silu},
    {"LeakyRelu", "x", "x where it is above 0, and alpha times x elsewhere", OF_REALS, .fields = leaky_fields,
     .params_size = sizeof(leaky_params), .compose = leaky_relu},
    {"Min", "x", "the minimum over some axes", 1, 1, AXES, .infer = of_numbers, .compose = minimum},
    {"Variance", "x", "the mean squared distance from the mean, over some axes", OF_REALS, AXES, .compose = variance},
    {"AUC", "scores, labels", "the area under the ROC curve", 2, 2, .fields = auc_fields,
     .params_size = sizeof(auc_params), .compose = area_under_curve},
    {0},
};
