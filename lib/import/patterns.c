#include "import/patterns.h"

#include <math.h>

static const dtf_output none;

// Files have their constants to five digits or more.
static bool is_near(double number, double expected) {
    return fabs(number - expected) <= 1e-5 * fabs(expected);
}

static dtf_output scalar(dtf_rewriter *self, double number) {
    return self->tidy(self, dtf_build_number(self->builder, number, DTF_FLOAT32));
}

// --- Arithmetic

static dtf_output drop_neutral(dtf_rewriter *self, dtf_output value) {
    double number;
    dtf_output x = dtf_beside_number(self, value, "Mul", &number);
    if (number == 1)
        return x;
    x = dtf_beside_number(self, value, "Add", &number);
    if (number == 0)
        return x;
    x = dtf_input_of(value, "Div", 0);
    return dtf_number_in(self, dtf_input_of(value, "Div", 1)) == 1 && dtf_rank_of(x) == dtf_rank_of(value) ? x : none;
}

static dtf_output small_power(dtf_rewriter *self, dtf_output value) {
    dtf_output x = dtf_input_of(value, "Pow", 0);
    double exponent = dtf_rank_of(x) == dtf_rank_of(value) ? dtf_number_in(self, dtf_input_of(value, "Pow", 1)) : NAN;
    if (exponent == 1 || exponent == 2)
        return exponent == 1 ? x : dtf_rewrite(self, "Square", NULL, x);
    if (exponent == 3)
        return dtf_rewrite(self, "Mul", NULL, dtf_rewrite(self, "Square", NULL, x), x);
    return fabs(exponent) == 0.5 ? dtf_rewrite(self, exponent > 0 ? "Sqrt" : "Rsqrt", NULL, x) : none;
}

static dtf_output inverse_root(dtf_rewriter *self, dtf_output value) {
    dtf_output x = dtf_input_of(dtf_input_of(value, "Div", 1), "Sqrt", 0);
    bool is = x.node && dtf_number_in(self, dtf_input_of(value, "Div", 0)) == 1 && dtf_rank_of(x) == dtf_rank_of(value);
    return is ? dtf_rewrite(self, "Rsqrt", NULL, x) : none;
}

static dtf_output bias(dtf_rewriter *self, dtf_output value) {
    for (int side = 0; dtf_is_made_by(value, "Add") && side < 2; side++) {
        dtf_output x = value.node->inputs[side], added = value.node->inputs[!side];
        dtf_output layer = dtf_is_made_by(x, "Reshape") ? x.node->inputs[0] : x;
        bool is = dtf_is_made_by(layer, "MatMul") || dtf_is_made_by(layer, "Conv2D") ||
                  dtf_is_made_by(layer, "Conv2DTranspose");
        if (is && dtf_is_by_channel(added, x) && dtf_shape_count(&dtf_output_spec(added)->shape) > 1)
            return dtf_rewrite(self, "BiasAdd", NULL, x, dtf_as_vector(self, added));
    }
    return none;
}

static dtf_output behind_transpose(dtf_output value) {
    return dtf_is_made_by(value, "Transpose") ? value.node->inputs[0] : value;
}

// For a product with a number, perhaps transposed: the same with another number.
static dtf_output rescaled(dtf_rewriter *self, dtf_output value, double scale) {
    dtf_output x = dtf_beside_number(self, behind_transpose(value), "Mul", &(double){0});
    x = dtf_rewrite(self, "Mul", NULL, x, scalar(self, scale));
    return dtf_is_made_by(value, "Transpose") ? dtf_rewrite(self, "Transpose", json_incref(value.node->attrs), x) : x;
}

// Attention is exported with the root of its scale on both the queries and the keys.
static dtf_output scale_once(dtf_rewriter *self, dtf_output value) {
    double left, right;
    dtf_output a = dtf_input_of(value, "MatMul", 0), b = dtf_input_of(value, "MatMul", 1);
    (void)dtf_beside_number(self, behind_transpose(a), "Mul", &left);
    (void)dtf_beside_number(self, behind_transpose(b), "Mul", &right);
    if (!isnormal((float)(left * right)) || dtf_spec_of(value).dtype != DTF_FLOAT32)
        return none;
    a = rescaled(self, a, left * right);
    return dtf_rewrite(self, "MatMul", json_incref(value.node->attrs), a, rescaled(self, b, 1));
}

// Neither a bias nor a Relu changes which cell is a window's largest, and after the pool they have fewer cells.
static dtf_output pool_first(dtf_rewriter *self, dtf_output value) {
    dtf_output x = value.port ? none : dtf_input_of(value, "MaxPool", 0);
    bool adds = dtf_is_made_by(x, "BiasAdd");
    if (!(adds || dtf_is_made_by(x, "Relu")) || dtf_int_map_get(&self->shared, (uint64_t)x.node->id))
        return none;
    dtf_output pooled = dtf_rewrite(self, "MaxPool", json_incref(value.node->attrs), x.node->inputs[0]);
    return adds ? dtf_rewrite(self, "BiasAdd", NULL, pooled, x.node->inputs[1])
                : dtf_rewrite(self, "Relu", NULL, pooled);
}

// --- Gelu

enum { MOST_FACTORS = 4 };

typedef struct {
    double number;
    int count; // past the most, it is no product that is looked for
    dtf_output of[MOST_FACTORS];
} factors;

static void add_factors(dtf_rewriter *self, dtf_output value, int levels, factors *found) {
    double number = dtf_rank_of(value) ? NAN : dtf_number_in(self, value);
    dtf_output divisor = dtf_input_of(value, "Div", 1);
    if (!isnan(number)) {
        found->number *= number;
    } else if (levels && (dtf_is_made_by(value, "Mul") || dtf_is_made_by(value, "Square"))) {
        add_factors(self, value.node->inputs[0], levels - 1, found);
        add_factors(self, value.node->inputs[value.node->input_count - 1], levels - 1, found);
    } else if (levels && !dtf_rank_of(divisor) && !isnan(dtf_number_in(self, divisor))) {
        found->number /= dtf_number_in(self, divisor);
        add_factors(self, value.node->inputs[0], levels - 1, found);
    } else if (found->count++ < MOST_FACTORS) {
        found->of[found->count - 1] = value;
    }
}

static factors factors_of(dtf_rewriter *self, dtf_output value) {
    factors found = {.number = 1};
    add_factors(self, value, 4, &found);
    return found;
}

static bool is_power(dtf_rewriter *self, dtf_output value, double number, dtf_output x, int exponent) {
    factors found = factors_of(self, value);
    bool is = found.count == exponent && is_near(found.number, number);
    for (int i = 0; is && i < exponent; i++)
        is = dtf_outputs_are_equal(found.of[i], x);
    return is;
}

// √(2/π) (x + 0.044715 x³)
static bool is_gelu_cubic(dtf_rewriter *self, dtf_output value, dtf_output x) {
    factors outer = factors_of(self, value);
    if (outer.count != 1 || !is_near(outer.number, M_2_SQRTPI * M_SQRT1_2) || !dtf_is_made_by(outer.of[0], "Add"))
        return false;
    const dtf_output *terms = outer.of[0].node->inputs;
    int linear = dtf_outputs_are_equal(terms[1], x);
    return dtf_outputs_are_equal(terms[linear], x) && is_power(self, terms[!linear], 0.044715, x, 3);
}

static dtf_output gelu(dtf_rewriter *self, dtf_output value) {
    factors found = dtf_is_made_by(value, "Mul") ? factors_of(self, value) : (factors){0};
    for (int side = 0; found.count == 2 && found.number == 0.5 && side < 2; side++) {
        double one;
        dtf_output x = found.of[side], curve = dtf_beside_number(self, found.of[!side], "Add", &one);
        if (one == 1 && dtf_is_made_by(curve, "Erf") && is_power(self, curve.node->inputs[0], M_SQRT1_2, x, 1))
            return dtf_rewrite(self, "Gelu", NULL, x);
        if (one == 1 && dtf_is_made_by(curve, "Tanh") && is_gelu_cubic(self, curve.node->inputs[0], x))
            return dtf_rewrite(self, "Gelu", json_pack("{s:b}", "approximate", true), x);
    }
    return none;
}

// --- Where the spelt-out form would overflow, or have NaN for a gradient

// Zeros in place of the NaN of a row that is all masked.
static dtf_output masked_softmax(dtf_rewriter *self, dtf_output value) {
    dtf_output shares = dtf_input_of(value, "Select", 2), is_nan = dtf_input_of(value, "Select", 0),
               is_number = dtf_input_of(is_nan, "Equal", 0);
    bool is = dtf_is_made_by(shares, "Softmax") && dtf_number_in(self, dtf_input_of(value, "Select", 1)) == 0 &&
              dtf_rank_of(shares) == dtf_rank_of(value) && dtf_number_in(self, dtf_input_of(is_nan, "Equal", 1)) == 0 &&
              dtf_outputs_are_equal(dtf_input_of(is_number, "Equal", 0), shares) &&
              dtf_outputs_are_equal(dtf_input_of(is_number, "Equal", 1), shares);
    return is ? dtf_rewrite(self, "Softmax", json_pack("{s:b}", "masked", true), shares.node->inputs[0]) : none;
}

static dtf_output minus_softplus(dtf_rewriter *self, dtf_output x) {
    return dtf_rewrite(self, "Neg", NULL,
                       dtf_rewrite(self, "SigmoidCrossEntropy", NULL, x, dtf_rewrite(self, "ZerosLike", NULL, x)));
}

static dtf_output logarithm_of_share(dtf_rewriter *self, dtf_output value) {
    dtf_output share = dtf_input_of(value, "Log", 0), other = dtf_input_of(share, "Sub", 1);
    if (dtf_is_made_by(share, "Sigmoid"))
        return minus_softplus(self, dtf_rewrite(self, "Neg", NULL, share.node->inputs[0]));
    if (dtf_is_made_by(other, "Sigmoid") && dtf_number_in(self, dtf_input_of(share, "Sub", 0)) == 1 &&
        dtf_rank_of(other) == dtf_rank_of(share))
        return minus_softplus(self, other.node->inputs[0]);
    bool plain = dtf_is_made_by(share, "Softmax") && !json_is_true(json_object_get(share.node->attrs, "masked"));
    return plain ? dtf_rewrite(self, "LogSoftmax", NULL, share.node->inputs[0]) : none;
}

// --- Stochastic depth

// TensorFlow's reader names the streams of its draws, and has found its dropouts itself.
static bool is_unexplained_draw(dtf_output value) {
    return dtf_is_made_by(value, "RandomUniform") && !json_object_get(value.node->attrs, "_stream");
}

// A file has no sign that such a mask is for training alone. Outside it, each element is its expectation, which the
// model then divides by.
static dtf_output random_mask(dtf_rewriter *self, dtf_output value) {
    dtf_output drawn = dtf_input_of(value, "Cast", 0), chance = none;
    if (is_unexplained_draw(dtf_input_of(drawn, "Less", 0)) && dtf_spec_of(value).dtype == DTF_FLOAT32)
        chance = dtf_input_of(drawn, "Less", 1);
    drawn = dtf_input_of(value, "Floor", 0);
    for (int side = 0; side < 2; side++)
        if (is_unexplained_draw(dtf_input_of(drawn, "Add", side)))
            chance = dtf_input_of(drawn, "Add", !side);
    if (!chance.node)
        return none;
    dtf_output training = self->tidy(self, dtf_build_from(self->builder, "Training", NULL, NULL, 0));
    return dtf_rewrite(self, "Select", NULL, training, value, chance);
}

dtf_output dtf_match_patterns(dtf_rewriter *self, dtf_output value) {
    static dtf_output (*const rules[])(dtf_rewriter *, dtf_output) = {
        drop_neutral, small_power,    inverse_root,       bias,        scale_once, pool_first,
        gelu,         masked_softmax, logarithm_of_share, random_mask,
    };
    dtf_output better = none;
    for (size_t i = 0; i < DTF_COUNT(rules) && !better.node; i++)
        better = rules[i](self, value);
    return better;
}
