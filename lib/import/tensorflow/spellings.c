#include "import/tensorflow/spellings.h"

#include <math.h>

#include "import/rewriter.h"

static const dtf_output none;

// --- Looking at what has been built

static dtf_output plain(dtf_output value) {
    while (dtf_is_made_by(value, "Identity"))
        value = value.node->inputs[0];
    return value;
}

// "none" unless the value is made by that op.
static dtf_output input_of(dtf_output value, const char *op, int input) {
    return value.node ? plain(dtf_input_of(value, op, input)) : none;
}

// The value of a real scalar in a training step; NaN unless a few nodes tell it.
static double in_training(dtf_tf_node *node, dtf_output value, int levels) {
    double number;
    if (!value.node || dtf_spec_of(value).shape.rank || !levels)
        return NAN;
    if (dtf_fixed_number(node->knowledge, value, &number))
        return number;
    if (dtf_is_made_by(value, "Training"))
        return 1;
    if (!value.node->input_count)
        return NAN;
    const dtf_output *inputs = value.node->inputs;
    double x = in_training(node, plain(inputs[0]), levels - 1);
    if (dtf_is_made_by(value, "Identity") || (dtf_is_made_by(value, "Cast") && (x == 0 || x == 1)))
        return x;
    if (dtf_is_made_by(value, "Select"))
        return isnan(x) ? NAN : in_training(node, plain(inputs[x ? 1 : 2]), levels - 1);
    double y = value.node->input_count == 2 ? in_training(node, plain(inputs[1]), levels - 1) : NAN;
    return dtf_is_made_by(value, "Sub")   ? x - y
           : dtf_is_made_by(value, "Mul") ? x * y
           : dtf_is_made_by(value, "Div") ? x / y
                                          : NAN;
}

static double number_in(dtf_tf_node *node, dtf_output value) {
    return in_training(node, value, 8);
}

// --- Dropout

typedef struct {
    dtf_output draws;
    dtf_output rate, keep; // one of these two
    bool keeps_low;        // draws, where Dropout keeps the high ones
} drawn_mask;

// tf.random.uniform scales and shifts its draws even from 0 to 1.
static dtf_output unit_draws(dtf_tf_node *node, dtf_output value) {
    if (number_in(node, input_of(value, "Add", 1)) == 0)
        value = input_of(value, "Add", 0);
    if (number_in(node, input_of(value, "Mul", 1)) == 1)
        value = input_of(value, "Mul", 0);
    return dtf_is_made_by(value, "RandomUniform") ? value : none;
}

// draws >= rate, of which the first part is a Greater; Floor(keep + draws); or draws < keep.
static drawn_mask mask_in(dtf_tf_node *node, dtf_output value) {
    value = dtf_is_made_by(value, "Cast") ? input_of(value, "Cast", 0) : value;
    dtf_output sum = input_of(value, "Floor", 0), above = input_of(value, "Select", 0);
    for (int side = 0; side < 2; side++)
        if (unit_draws(node, input_of(sum, "Add", side)).node)
            return (drawn_mask){unit_draws(node, input_of(sum, "Add", side)), .keep = input_of(sum, "Add", !side)};
    if (dtf_is_made_by(value, "Less"))
        return (drawn_mask){unit_draws(node, input_of(value, "Less", 0)), .keep = input_of(value, "Less", 1), true};
    dtf_output tied = input_of(input_of(value, "Select", 2), "Equal", 0);
    bool or_equal = number_in(node, input_of(value, "Select", 1)) == 1 && unit_draws(node, tied).node;
    above = or_equal ? above : value;
    return (drawn_mask){unit_draws(node, input_of(above, "Greater", 0)), .rate = input_of(above, "Greater", 1)};
}

static double share_kept(dtf_tf_node *node, const drawn_mask *mask) {
    return mask->keep.node ? number_in(node, mask->keep) : 1 - number_in(node, mask->rate);
}

static bool is_complement(dtf_tf_node *node, dtf_output value, dtf_output of) {
    return number_in(node, input_of(value, "Sub", 0)) == 1 && dtf_outputs_are_equal(input_of(value, "Sub", 1), of);
}

// The rate and the scale have each been rounded to the node's type.
static bool is_near_share(dtf_tf_node *node, double number, const drawn_mask *mask) {
    const Tf__Value *type = dtf_tf_attribute(node, "T");
    dtf_number_type stored;
    bool is_short = type && type->kind_case == TF__VALUE__KIND_TYPE && dtf_tf_number_type(type->type, &stored) &&
                    dtf_number_size(stored) == 2;
    return fabs(number - share_kept(node, mask)) <= (is_short ? 0x1p-7 : 1e-6);
}

static bool is_share_kept(dtf_tf_node *node, dtf_output value, const drawn_mask *mask) {
    return value.node && (dtf_outputs_are_equal(value, mask->keep) || is_complement(node, value, mask->rate) ||
                          is_near_share(node, number_in(node, value), mask));
}

// The x of x / keep, or of x × (1 / keep).
static dtf_output unscaled(dtf_tf_node *node, dtf_output value, const drawn_mask *mask) {
    if (!mask->draws.node)
        return none;
    if (is_share_kept(node, input_of(value, "Div", 1), mask))
        return value.node->inputs[0];
    dtf_output scale = input_of(value, "Mul", 1);
    bool inverts =
        number_in(node, input_of(scale, "Div", 0)) == 1 && is_share_kept(node, input_of(scale, "Div", 1), mask);
    return inverts || is_near_share(node, 1 / number_in(node, scale), mask) ? value.node->inputs[0] : none;
}

// The shape of a value that has been broadcast with x. A file may have a number where dtf has the batch of x.
static dtf_sizes sizes_beside(dtf_builder *b, dtf_output value, dtf_output x) {
    dtf_sizes shape = dtf_sizes_of(b, value), like = dtf_sizes_of(b, x);
    double number;
    for (int axis = shape.rank, own = like.rank; axis-- > 0 && own-- > 0;)
        if (dtf_size_is_number(shape.of[axis], &number) && number > 1 && !dtf_size_is_number(like.of[own], &number))
            shape.of[axis] = like.of[own];
    return shape;
}

static bool has_shape_of(dtf_builder *b, dtf_output value, dtf_output x) {
    dtf_sizes one = sizes_beside(b, value, x), other = dtf_sizes_of(b, x);
    bool same = one.rank == other.rank;
    for (int axis = 0; same && axis < one.rank; axis++)
        same = dtf_sizes_match(one.of[axis], other.of[axis]);
    return same;
}

// Dropout takes over the attributes of the draws, and so drops just where they are below its rate.
static dtf_output dropout_of(dtf_tf_node *node, dtf_output x, const drawn_mask *mask, dtf_output spelt_out) {
    dtf_builder *b = node->builder;
    double rate = 1 - share_kept(node, mask);
    if (rate == 0)
        return x;
    node->model->training_layers++;
    if (mask->keeps_low || !(rate > 0 && (float)rate < 1))
        return dtf_tf_apply(node, "Select", dtf_build_from(b, "Training", NULL, NULL, 0), spelt_out, x);
    dtf_sizes shape = sizes_beside(b, mask->draws, x);
    bool each = has_shape_of(b, mask->draws, x);
    dtf_output dropped = dtf_build(b, "Dropout", dtf_attrs_with(mask->draws.node->attrs, "rate", json_real(rate)),
                                   each ? x : dtf_build_broadcast(b, dtf_build_scalar(b, 1), &shape));
    return each ? dropped : dtf_tf_apply(node, "Mul", x, dropped);
}

static dtf_output first_input(dtf_output value) {
    return value.node && value.node->input_count ? plain(value.node->inputs[0]) : none;
}

// The x that a value is the product of with a mask and its scale, in any order; or "none".
static dtf_output find_dropped(dtf_tf_node *node, dtf_output value, drawn_mask *mask) {
    if (number_in(node, input_of(value, "Select", 2)) == 0) {
        *mask = mask_in(node, input_of(value, "Select", 0));
        return unscaled(node, input_of(value, "Select", 1), mask);
    }
    for (int side = 0; side < 2; side++) {
        dtf_output factor = input_of(value, "Mul", side), product = first_input(value);
        *mask = mask_in(node, factor);
        if (mask->draws.node)
            return unscaled(node, input_of(value, "Mul", !side), mask);
        *mask = mask_in(node, first_input(factor));
        if (unscaled(node, factor, mask).node)
            return value.node->inputs[!side];
        *mask = mask_in(node, input_of(product, "Mul", side));
        if (unscaled(node, value, mask).node)
            return product.node->inputs[!side];
    }
    return none;
}

dtf_output dtf_tf_match_dropout(dtf_tf_node *node, dtf_output result) {
    drawn_mask mask;
    dtf_output x = find_dropped(node, result, &mask);
    return x.node && has_shape_of(node->builder, result, x) ? dropout_of(node, x, &mask, result) : result;
}

// --- Gelu

// Nowhere unless the place is an output of that op.
static dtf_tf_place operand_of(dtf_tf_place place, const char *op, int input) {
    return place.vertex && dtf_tf_is(place.vertex, op) ? dtf_tf_origin(dtf_tf_source(place, input)) : (dtf_tf_place){0};
}

static dtf_output built_for(dtf_tf_place place) {
    return dtf_tf_is_evaluated(place) ? plain(dtf_tf_evaluate(place).tensor) : none;
}

static bool is_constant(dtf_tf_node *node, dtf_output value, double expected) {
    double number;
    return value.node && !dtf_spec_of(value).shape.rank && dtf_fixed_number(node->knowledge, value, &number) &&
           (float)number == (float)expected;
}

dtf_output dtf_tf_match_gelu(dtf_tf_node *node, dtf_output result) {
    dtf_output half = input_of(result, "Mul", 0), x = input_of(half, "Mul", 1);
    if (!is_constant(node, input_of(half, "Mul", 0), 0.5))
        return result;
    dtf_output argument = built_for(operand_of(operand_of(node->place, "Mul", 1), "Erfc", 0));
    bool is = is_constant(node, input_of(argument, "Mul", 1), M_SQRT1_2) &&
              dtf_outputs_are_equal(input_of(input_of(argument, "Mul", 0), "Neg", 0), x);
    return is ? dtf_tf_apply(node, "Gelu", half.node->inputs[1]) : result;
}
