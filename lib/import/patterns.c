#include "import/patterns.h"

#include <math.h>

#include "ops/infer.h"
#include "ops/reduce.h"

static const dtf_output none;

// "none" unless the value is made by that op.
static dtf_output input_of(dtf_output value, const char *op, int input) {
    return dtf_is_made_by(value, op) ? value.node->inputs[input] : none;
}

// NaN unless it is one fixed number.
static double number_in(dtf_rewriter *self, dtf_output value) {
    double number;
    return value.node && dtf_fixed_number(self->knowledge, value, &number) ? number : NAN;
}

bool dtf_uniform_number(dtf_knowledge *knowledge, dtf_output value, double *number) {
    while (dtf_is_made_by(value, "Broadcast") || dtf_is_made_by(value, "Reshape") || dtf_is_made_by(value, "Identity"))
        value = value.node->inputs[0];
    int64_t count = value.node && dtf_is_fixed(knowledge, value) ? dtf_shape_count(&dtf_output_spec(value)->shape) : 0;
    dtf_elements elements = count > 0 ? dtf_known(knowledge, value) : NULL;
    bool is = elements && dtf_size_is_number(elements[0], number);
    for (int64_t i = 1; is && i < count; i++)
        is = dtf_size_is(elements[i], *number);
    return is;
}

// Files have their constants to five digits or more.
static bool is_near(double number, double expected) {
    return fabs(number - expected) <= 1e-5 * fabs(expected);
}

static int rank_of(dtf_output value) {
    return dtf_spec_of(value).shape.rank;
}

// Of a commutative op with a number that adds no axes: the other input, or "none".
static dtf_output beside_number(dtf_rewriter *self, dtf_output value, const char *op, double *number) {
    for (int side = 0; dtf_is_made_by(value, op) && side < 2; side++) {
        *number = number_in(self, value.node->inputs[side]);
        if (!isnan(*number) && rank_of(value.node->inputs[!side]) == rank_of(value))
            return value.node->inputs[!side];
    }
    *number = NAN;
    return none;
}

static dtf_output scalar(dtf_rewriter *self, double number) {
    return self->tidy(self, dtf_build_number(self->builder, number, DTF_FLOAT32));
}

// --- Arithmetic

static dtf_output drop_neutral(dtf_rewriter *self, dtf_output value) {
    double number;
    dtf_output x = beside_number(self, value, "Mul", &number);
    if (number == 1)
        return x;
    x = beside_number(self, value, "Add", &number);
    if (number == 0)
        return x;
    x = input_of(value, "Div", 0);
    return number_in(self, input_of(value, "Div", 1)) == 1 && rank_of(x) == rank_of(value) ? x : none;
}

static dtf_output small_power(dtf_rewriter *self, dtf_output value) {
    dtf_output x = input_of(value, "Pow", 0);
    double exponent = rank_of(x) == rank_of(value) ? number_in(self, input_of(value, "Pow", 1)) : NAN;
    if (exponent == 1 || exponent == 2)
        return exponent == 1 ? x : dtf_rewrite(self, "Square", NULL, x);
    if (exponent == 3)
        return dtf_rewrite(self, "Mul", NULL, dtf_rewrite(self, "Square", NULL, x), x);
    return fabs(exponent) == 0.5 ? dtf_rewrite(self, exponent > 0 ? "Sqrt" : "Rsqrt", NULL, x) : none;
}

static dtf_output inverse_root(dtf_rewriter *self, dtf_output value) {
    dtf_output x = input_of(input_of(value, "Div", 1), "Sqrt", 0);
    bool is = x.node && number_in(self, input_of(value, "Div", 0)) == 1 && rank_of(x) == rank_of(value);
    return is ? dtf_rewrite(self, "Rsqrt", NULL, x) : none;
}

static dtf_output bias(dtf_rewriter *self, dtf_output value) {
    for (int side = 0; dtf_is_made_by(value, "Add") && side < 2; side++) {
        dtf_output x = value.node->inputs[side], added = value.node->inputs[!side];
        const dtf_shape *wide = &dtf_output_spec(x)->shape, *narrow = &dtf_output_spec(added)->shape;
        if (dtf_is_made_by(x, "MatMul") && narrow->rank == 1 && narrow->dims[0] > 1 &&
            wide->dims[wide->rank - 1] == narrow->dims[0])
            return dtf_rewrite(self, "BiasAdd", NULL, x, added);
    }
    return none;
}

static dtf_output behind_transpose(dtf_output value) {
    return dtf_is_made_by(value, "Transpose") ? value.node->inputs[0] : value;
}

// For a product with a number, perhaps transposed: the same with another number.
static dtf_output rescaled(dtf_rewriter *self, dtf_output value, double scale) {
    dtf_output x = beside_number(self, behind_transpose(value), "Mul", &(double){0});
    x = dtf_rewrite(self, "Mul", NULL, x, scalar(self, scale));
    return dtf_is_made_by(value, "Transpose") ? dtf_rewrite(self, "Transpose", json_incref(value.node->attrs), x) : x;
}

// Attention is exported with the root of its scale on both the queries and the keys.
static dtf_output scale_once(dtf_rewriter *self, dtf_output value) {
    double left, right;
    dtf_output a = input_of(value, "MatMul", 0), b = input_of(value, "MatMul", 1);
    (void)beside_number(self, behind_transpose(a), "Mul", &left);
    (void)beside_number(self, behind_transpose(b), "Mul", &right);
    if (!isnormal((float)(left * right)) || dtf_spec_of(value).dtype != DTF_FLOAT32)
        return none;
    a = rescaled(self, a, left * right);
    return dtf_rewrite(self, "MatMul", json_incref(value.node->attrs), a, rescaled(self, b, 1));
}

// --- Gelu

enum { MOST_FACTORS = 4 };

typedef struct {
    double number;
    int count; // past the most, it is no product that is looked for
    dtf_output of[MOST_FACTORS];
} factors;

static void add_factors(dtf_rewriter *self, dtf_output value, int levels, factors *found) {
    double number = rank_of(value) ? NAN : number_in(self, value);
    dtf_output divisor = input_of(value, "Div", 1);
    if (!isnan(number)) {
        found->number *= number;
    } else if (levels && (dtf_is_made_by(value, "Mul") || dtf_is_made_by(value, "Square"))) {
        add_factors(self, value.node->inputs[0], levels - 1, found);
        add_factors(self, value.node->inputs[value.node->input_count - 1], levels - 1, found);
    } else if (levels && !rank_of(divisor) && !isnan(number_in(self, divisor))) {
        found->number /= number_in(self, divisor);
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
        dtf_output x = found.of[side], curve = beside_number(self, found.of[!side], "Add", &one);
        if (one == 1 && dtf_is_made_by(curve, "Erf") && is_power(self, curve.node->inputs[0], M_SQRT1_2, x, 1))
            return dtf_rewrite(self, "Gelu", NULL, x);
        if (one == 1 && dtf_is_made_by(curve, "Tanh") && is_gelu_cubic(self, curve.node->inputs[0], x))
            return dtf_rewrite(self, "Gelu", json_pack("{s:b}", "approximate", true), x);
    }
    return none;
}

// --- LayerNorm

static dtf_output averaged_along_last(dtf_output value) {
    const dtf_reduce_params *params = dtf_is_made_by(value, "Mean") ? value.node->params : NULL;
    bool is = params && params->keepdims && params->axis.count == 1 &&
              dtf_axis_index(params->axis.values[0], rank_of(value)) == rank_of(value) - 1;
    return is ? value.node->inputs[0] : none;
}

// The x of (x - mean) / √(variance + ε), or "none".
static dtf_output standardized(dtf_rewriter *self, dtf_output value, double *epsilon) {
    dtf_output centred = input_of(value, "Div", 0), x = input_of(centred, "Sub", 0);
    dtf_output variance = beside_number(self, input_of(input_of(value, "Div", 1), "Sqrt", 0), "Add", epsilon);
    dtf_output squares = averaged_along_last(variance);
    bool is = x.node && squares.node && *epsilon >= 0 && isfinite(*epsilon) && is_power(self, squares, 1, centred, 2) &&
              dtf_outputs_are_equal(averaged_along_last(input_of(centred, "Sub", 1)), x);
    return is ? x : none;
}

static bool is_by_channel(dtf_output vector, dtf_output x) {
    return rank_of(vector) == 1 && dtf_spec_of(vector).shape.dims[0] > 0 &&
           dtf_spec_of(vector).shape.dims[0] == dtf_spec_of(x).shape.dims[rank_of(x) - 1];
}

static dtf_output layer_norm(dtf_rewriter *self, dtf_output value) {
    for (int sides = 0; dtf_is_made_by(value, "Add") && sides < 4; sides++) {
        dtf_output scaled = value.node->inputs[sides / 2], offset = value.node->inputs[!(sides / 2)];
        double epsilon;
        dtf_output x = standardized(self, input_of(scaled, "Mul", sides % 2), &epsilon),
                   scale = input_of(scaled, "Mul", !(sides % 2));
        if (x.node && is_by_channel(scale, x) && is_by_channel(offset, x))
            return dtf_rewrite(self, "LayerNorm", json_pack("{s:f}", "epsilon", epsilon), x, scale, offset);
    }
    return none;
}

// --- Where the spelt-out form would overflow, or have NaN for a gradient

// Zeros in place of the NaN of a row that is all masked.
static dtf_output masked_softmax(dtf_rewriter *self, dtf_output value) {
    dtf_output shares = input_of(value, "Select", 2), is_nan = input_of(value, "Select", 0),
               is_number = input_of(is_nan, "Equal", 0);
    bool is = dtf_is_made_by(shares, "Softmax") && number_in(self, input_of(value, "Select", 1)) == 0 &&
              rank_of(shares) == rank_of(value) && number_in(self, input_of(is_nan, "Equal", 1)) == 0 &&
              dtf_outputs_are_equal(input_of(is_number, "Equal", 0), shares) &&
              dtf_outputs_are_equal(input_of(is_number, "Equal", 1), shares);
    return is ? dtf_rewrite(self, "Softmax", json_pack("{s:b}", "masked", true), shares.node->inputs[0]) : none;
}

static dtf_output minus_softplus(dtf_rewriter *self, dtf_output x) {
    return dtf_rewrite(self, "Neg", NULL,
                       dtf_rewrite(self, "SigmoidCrossEntropy", NULL, x, dtf_rewrite(self, "ZerosLike", NULL, x)));
}

static dtf_output logarithm_of_share(dtf_rewriter *self, dtf_output value) {
    dtf_output share = input_of(value, "Log", 0), other = input_of(share, "Sub", 1);
    if (dtf_is_made_by(share, "Sigmoid"))
        return minus_softplus(self, dtf_rewrite(self, "Neg", NULL, share.node->inputs[0]));
    if (dtf_is_made_by(other, "Sigmoid") && number_in(self, input_of(share, "Sub", 0)) == 1 &&
        rank_of(other) == rank_of(share))
        return minus_softplus(self, other.node->inputs[0]);
    bool plain = dtf_is_made_by(share, "Softmax") && !json_is_true(json_object_get(share.node->attrs, "masked"));
    return plain ? dtf_rewrite(self, "LogSoftmax", NULL, share.node->inputs[0]) : none;
}

// --- Stochastic depth

// A file has no sign that such a mask is for training alone. Outside it, each element is its expectation, which the
// model then divides by.
static dtf_output random_mask(dtf_rewriter *self, dtf_output value) {
    dtf_output drawn = input_of(value, "Cast", 0), chance = none;
    if (dtf_is_made_by(input_of(drawn, "Less", 0), "RandomUniform") && dtf_spec_of(value).dtype == DTF_FLOAT32)
        chance = input_of(drawn, "Less", 1);
    drawn = input_of(value, "Floor", 0);
    for (int side = 0; side < 2; side++)
        if (dtf_is_made_by(input_of(drawn, "Add", side), "RandomUniform"))
            chance = input_of(drawn, "Add", !side);
    if (!chance.node)
        return none;
    dtf_output training = self->tidy(self, dtf_build_from(self->builder, "Training", NULL, NULL, 0));
    return dtf_rewrite(self, "Select", NULL, training, value, chance);
}

dtf_output dtf_match_patterns(dtf_rewriter *self, dtf_output value) {
    static dtf_output (*const rules[])(dtf_rewriter *, dtf_output) = {
        drop_neutral, small_power,    inverse_root,       bias,        scale_once, gelu,
        layer_norm,   masked_softmax, logarithm_of_share, random_mask,
    };
    dtf_output better = none;
    for (size_t i = 0; i < DTF_COUNT(rules) && !better.node; i++)
        better = rules[i](self, value);
    return better;
}
