// Activations that are made of other ops. They choose with Select, whose gradient keeps a bool for each element, and
// not with Maximum or Minimum, whose gradients keep a float.
#include <float.h>

#include "ops/binary.h"
#include "ops/composite.h"
#include "ops/infer.h"

typedef struct {
    double alpha, beta, gamma, lambd, bias;
} activation_params;

static const activation_params *params_of(const dtf_composition *c) {
    return c->params;
}

// The loss of a logit whose label is 0 is just that, and neither overflows nor loses a small result.
static void softplus(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    c->result = dtf_compose_binary(c, "SigmoidCrossEntropy", x, dtf_compose_unary(c, "ZerosLike", x));
}

static void mish(dtf_composition *c) {
    softplus(c);
    c->result = dtf_compose_binary(c, "Mul", c->inputs[0], dtf_compose_unary(c, "Tanh", c->result));
}

static void silu(dtf_composition *c) {
    c->result = dtf_compose_binary(c, "Mul", c->inputs[0], dtf_compose_unary(c, "Sigmoid", c->inputs[0]));
}

static void softsign(dtf_composition *c) {
    dtf_output x = c->inputs[0];
    c->result = dtf_compose_binary(c, "Div", x, dtf_compose_with(c, "Add", dtf_compose_unary(c, "Abs", x), 1));
}

static void leaky_relu(dtf_composition *c) {
    dtf_output x = c->inputs[0], alpha = dtf_compose_real(c, params_of(c)->alpha);
    dtf_output positive = dtf_compose_with(c, "Greater", x, 0);
    c->result = dtf_compose_select(c, positive, x, dtf_compose_binary(c, "Mul", x, alpha));
}

static void parametric_relu(dtf_composition *c) {
    dtf_output x = c->inputs[0], zero = dtf_compose_whole(c, 0, x);
    dtf_output positive = dtf_compose_binary(c, "Greater", x, zero), rest = dtf_compose_select(c, positive, zero, x);
    c->result = dtf_compose_select(c, positive, x, dtf_compose_binary(c, "Mul", rest, c->inputs[1]));
}

// x above 0, and alpha (exp(x / width) - 1) elsewhere.
static dtf_output exponential_unit(const dtf_composition *c, double width) {
    dtf_output x = c->inputs[0], positive = dtf_compose_with(c, "Greater", x, 0);
    dtf_output rest = dtf_compose_select(c, positive, dtf_compose_real(c, 0), x);
    dtf_output curve = dtf_compose_unary(c, "Expm1", width == 1 ? rest : dtf_compose_with(c, "Div", rest, width));
    return dtf_compose_select(c, positive, x, dtf_compose_with(c, "Mul", curve, params_of(c)->alpha));
}

static void elu(dtf_composition *c) {
    c->result = exponential_unit(c, 1);
}

static void selu(dtf_composition *c) {
    c->result = dtf_compose_with(c, "Mul", exponential_unit(c, 1), params_of(c)->gamma);
}

static void celu(dtf_composition *c) {
    c->result = exponential_unit(c, params_of(c)->alpha);
}

static dtf_status prepare_celu(void *params, dtf_arena *arena) {
    (void)arena;
    if ((float)((const activation_params *)params)->alpha == 0)
        return dtf_invalid("\"alpha\": expected a number other than 0, since it is a divisor");
    return DTF_OK;
}

// Held between 0 and 1, with no gradient at either. Relu's gradient reads only the result.
static dtf_output saturated(const dtf_composition *c, dtf_output x) {
    dtf_output full = dtf_compose_with(c, "Greater", x, 1 - FLT_EPSILON / 2);
    return dtf_compose_unary(c, "Relu", dtf_compose_select(c, full, dtf_compose_real(c, 1), x));
}

static void hard_sigmoid(dtf_composition *c) {
    dtf_output scaled = dtf_compose_with(c, "Mul", c->inputs[0], params_of(c)->alpha);
    c->result = saturated(c, dtf_compose_with(c, "Add", scaled, params_of(c)->beta));
}

// Adding first is exact near -3, where the result is small.
static void hard_swish(dtf_composition *c) {
    dtf_output x = c->inputs[0], line = dtf_compose_with(c, "Mul", dtf_compose_with(c, "Add", x, 3), 1. / 6);
    c->result = dtf_compose_binary(c, "Mul", x, saturated(c, line));
}

static void thresholded_relu(dtf_composition *c) {
    dtf_output x = c->inputs[0], passes = dtf_compose_with(c, "Greater", x, params_of(c)->alpha);
    c->result = dtf_compose_select(c, passes, x, dtf_compose_real(c, 0));
}

static void shrink(dtf_composition *c) {
    const activation_params *p = params_of(c);
    dtf_output x = c->inputs[0], below = dtf_compose_with(c, "Less", x, -p->lambd);
    dtf_output above = dtf_compose_with(c, "Greater", x, p->lambd), lowered = dtf_compose_with(c, "Sub", x, p->bias);
    dtf_output rest = dtf_compose_select(c, above, lowered, dtf_compose_real(c, 0));
    c->result = dtf_compose_select(c, below, dtf_compose_with(c, "Add", x, p->bias), rest);
}

#define ATTR(member, value) DTF_FIELD(activation_params, member, REAL), .fallback = (value)

static const dtf_field leaky_fields[] = {{ATTR(alpha, 0.2)}, {0}};
static const dtf_field alpha_fields[] = {{ATTR(alpha, 1)}, {0}};
static const dtf_field selu_fields[] = {{ATTR(alpha, 1.6732632423543772)}, {ATTR(gamma, 1.0507009873554805)}, {0}};
static const dtf_field hard_sigmoid_fields[] = {{ATTR(alpha, 0.2)}, {ATTR(beta, 0.5)}, {0}};
static const dtf_field shrink_fields[] = {{ATTR(lambd, 0.5)}, {ATTR(bias, 0)}, {0}};

#define OF_REALS 1, 1, .infer = dtf_infer_same_reals
#define ATTRS(table) .fields = (table), .params_size = sizeof(activation_params)
#define FOR_MODELS .flags = DTF_OP_INTERNAL | DTF_OP_FOR_MODELS

const dtf_op dtf_activation_ops[] = {
    {"Softplus", "x", "log(1 + exp(x))", OF_REALS, .compose = softplus},
    {"Silu", "x", "x times Sigmoid(x)", OF_REALS, .compose = silu},
    {"Mish", "x", "x times Tanh(Softplus(x))", OF_REALS, .compose = mish},
    {"Softsign", "x", "x / (1 + |x|)", OF_REALS, .compose = softsign},
    {"LeakyRelu", "x", "x where it is above 0, and alpha times x elsewhere", OF_REALS, ATTRS(leaky_fields),
     .compose = leaky_relu},
    {"PRelu", "x, slope", "x where it is above 0, and slope times x elsewhere", 2, 2, .infer = dtf_infer_arithmetic,
     .compose = parametric_relu},
    {"Elu", "x", "x where it is above 0, and alpha (exp(x) - 1) elsewhere", OF_REALS, ATTRS(alpha_fields),
     .compose = elu},
    {"Selu", "x", "gamma times Elu(x)", OF_REALS, ATTRS(selu_fields), .compose = selu},
    {"Celu", "x", "x where it is above 0, and alpha (exp(x / alpha) - 1) elsewhere", OF_REALS, FOR_MODELS,
     ATTRS(alpha_fields), .prepare = prepare_celu, .compose = celu},
    {"HardSigmoid", "x", "alpha x + beta, held between 0 and 1", OF_REALS, ATTRS(hard_sigmoid_fields),
     .compose = hard_sigmoid},
    {"HardSwish", "x", "x times (x + 3) / 6, with the latter held between 0 and 1", OF_REALS, .compose = hard_swish},
    {"ThresholdedRelu", "x", "x where it is above alpha, and 0 elsewhere", OF_REALS, FOR_MODELS, ATTRS(alpha_fields),
     .compose = thresholded_relu},
    {"Shrink", "x", "0 within lambd of 0, and elsewhere x moved toward 0 by bias", OF_REALS, FOR_MODELS,
     ATTRS(shrink_fields), .compose = shrink},
    {0},
};
