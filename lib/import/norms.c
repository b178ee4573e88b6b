#include "import/norms.h"

#include <math.h>

#include "ops/infer.h"
#include "ops/reduce.h"

enum { X, SCALE, OFFSET, MEAN, VARIANCE, INPUTS };

static const dtf_output none;

// (x - mean) / √(variance + ε) × scale + offset. The scale and the offset may be "none".
typedef struct {
    dtf_output x, mean, variance, scale, offset;
    double epsilon;
} normalization;

// --- Whose statistics they are

static dtf_output averaged_along_last(dtf_output value) {
    const dtf_reduce_params *params = dtf_is_made_by(value, "Mean") ? value.node->params : NULL;
    bool is = params && params->keepdims && params->axis.count == 1 &&
              dtf_axis_index(params->axis.values[0], dtf_rank_of(value)) == dtf_rank_of(value) - 1;
    return is ? value.node->inputs[0] : none;
}

// Deviations sum to 0, so a variance passes no gradient to its mean, stopped or not.
static bool are_moments_of_rows(const normalization *n) {
    dtf_output squares = averaged_along_last(n->variance), deviations = dtf_input_of(squares, "Square", 0);
    if (dtf_is_made_by(squares, "Mul") && dtf_outputs_are_equal(squares.node->inputs[0], squares.node->inputs[1]))
        deviations = squares.node->inputs[0];
    const dtf_output *pair = dtf_is_made_by(squares, "SquaredDifference") ? squares.node->inputs
                             : dtf_is_made_by(deviations, "Sub")          ? deviations.node->inputs
                                                                          : NULL;
    return pair && dtf_outputs_are_equal(pair[0], n->x) && dtf_outputs_are_equal(averaged_along_last(n->mean), n->x) &&
           (dtf_outputs_are_equal(pair[1], n->mean) ||
            dtf_outputs_are_equal(dtf_input_of(pair[1], "StopGradient", 0), n->mean));
}

static dtf_output before_reshape(dtf_output value) {
    return dtf_is_made_by(value, "Reshape") ? value.node->inputs[0] : value;
}

// BatchNorm gives its statistics no gradient.
static bool needs_no_gradient(dtf_output value) {
    value = before_reshape(value);
    return dtf_is_made_by(value, "Const") ||
           (dtf_is_made_by(value, "Variable") && json_is_false(json_object_get(value.node->attrs, "trainable")));
}

// --- The op

static dtf_output for_each_channel(dtf_rewriter *self, dtf_output x, double number) {
    dtf_builder *b = self->builder;
    dtf_sizes channels = {1, {dtf_size_of(b, x, dtf_rank_of(x) - 1)}};
    return self->tidy(self, dtf_build_broadcast(b, self->tidy(self, dtf_build_scalar(b, number)), &channels));
}

// Whether the two are of one shape, but for leading axes of size 1.
static bool is_vector_like(dtf_output value, dtf_output like) {
    dtf_shape own = dtf_spec_of(value).shape, other = dtf_spec_of(like).shape;
    int rank = DTF_MAX(own.rank, other.rank);
    bool is = own.rank > 0;
    for (int axis = 0; axis < rank; axis++)
        is &= dtf_aligned_dim(&own, rank, axis) == dtf_aligned_dim(&other, rank, axis);
    return is;
}

static dtf_output as_layer_norm(dtf_rewriter *self, const normalization *n) {
    bool is = are_moments_of_rows(n) && dtf_spec_of(n->x).shape.dims[dtf_rank_of(n->x) - 1] > 0 &&
              (!n->scale.node || dtf_is_by_channel(n->scale, n->x)) &&
              (!n->offset.node || dtf_is_by_channel(n->offset, n->x));
    if (!is)
        return none;
    dtf_output scale = n->scale.node ? dtf_as_vector(self, n->scale) : for_each_channel(self, n->x, 1);
    dtf_output offset = n->offset.node ? dtf_as_vector(self, n->offset) : for_each_channel(self, n->x, 0);
    return dtf_rewrite(self, "LayerNorm", json_pack("{s:f}", "epsilon", n->epsilon), n->x, scale, offset);
}

// `gain` is what the vectors have made, in the shape in which it meets x.
static dtf_output as_batch_norm(dtf_rewriter *self, const normalization *n, dtf_output gain) {
    dtf_output inputs[INPUTS] = {n->x, n->scale, n->offset, n->mean, n->variance};
    bool is = needs_no_gradient(n->mean) && needs_no_gradient(n->variance) && dtf_is_by_channel(gain, n->x);
    for (int i = SCALE; is && i < INPUTS; i++)
        is = !inputs[i].node || is_vector_like(inputs[i], before_reshape(gain));
    if (!is)
        return none;
    for (int i = SCALE; i < INPUTS; i++)
        inputs[i] = inputs[i].node ? dtf_as_vector(self, inputs[i]) : for_each_channel(self, n->x, i == SCALE);
    json_t *attrs = json_pack("{s:f, s:s}", "epsilon", n->epsilon, "statistics", "moving");
    return self->tidy(self, dtf_build_from(self->builder, "BatchNorm", attrs, inputs, INPUTS));
}

// --- Spellings

static bool read_root(dtf_rewriter *self, dtf_output value, const char *op, normalization *n) {
    n->variance = dtf_beside_number(self, dtf_input_of(value, op, 0), "Add", &n->epsilon);
    return n->variance.node && n->epsilon >= 0 && isfinite(n->epsilon);
}

// 1 / √(variance + ε), perhaps times the scale.
static bool read_gain(dtf_rewriter *self, dtf_output gain, normalization *n) {
    for (int side = 0; side < 2; side++) {
        n->scale = dtf_input_of(gain, "Mul", !side);
        if (read_root(self, n->scale.node ? gain.node->inputs[side] : gain, "Rsqrt", n))
            return true;
    }
    return false;
}

// The other factor of a product with `gain`, or "none".
static dtf_output times(dtf_output product, dtf_output gain) {
    for (int side = 0; dtf_is_made_by(product, "Mul") && side < 2; side++)
        if (dtf_outputs_are_equal(product.node->inputs[side], gain))
            return product.node->inputs[!side];
    return none;
}

// offset - mean × gain, or -mean × gain, perhaps plus the offset.
static bool read_shift(dtf_output shift, dtf_output gain, normalization *n) {
    n->offset = dtf_input_of(shift, "Sub", 0);
    n->mean = times(dtf_input_of(shift, "Sub", 1), gain);
    for (int side = 0; !n->mean.node && side < 2; side++) {
        n->offset = dtf_input_of(shift, "Add", !side);
        n->mean = dtf_input_of(times(n->offset.node ? shift.node->inputs[side] : shift, gain), "Neg", 0);
    }
    return n->mean.node != NULL;
}

// x × gain + shift, as TensorFlow has it. Where the channels came first, both have been reshaped (import/layouts.h).
static dtf_output by_gain_and_shift(dtf_rewriter *self, dtf_output value) {
    for (int sides = 0; dtf_is_made_by(value, "Add") && sides < 4; sides++) {
        dtf_output scaled = value.node->inputs[sides / 2], shift = value.node->inputs[!(sides / 2)];
        dtf_output gain = dtf_input_of(scaled, "Mul", !(sides % 2));
        normalization n = {.x = dtf_input_of(scaled, "Mul", sides % 2)};
        if (!read_gain(self, before_reshape(gain), &n) || !read_shift(before_reshape(shift), before_reshape(gain), &n))
            continue;
        if (dtf_is_by_channel(shift, n.x) && dtf_is_by_channel(gain, n.x))
            return as_batch_norm(self, &n, gain);
        return dtf_is_made_by(gain, "Reshape") || dtf_is_made_by(shift, "Reshape") ? none : as_layer_norm(self, &n);
    }
    return none;
}

// (x - mean) × gain, or (x - mean) / √(variance + ε)
static dtf_output by_centring(dtf_rewriter *self, dtf_output value) {
    bool divides = dtf_is_made_by(value, "Div");
    for (int side = 0; side < (divides ? 1 : dtf_is_made_by(value, "Mul") ? 2 : 0); side++) {
        dtf_output centred = value.node->inputs[side], other = value.node->inputs[!side];
        normalization n = {.x = dtf_input_of(centred, "Sub", 0), .mean = dtf_input_of(centred, "Sub", 1)};
        if (n.x.node && (divides ? read_root(self, other, "Sqrt", &n) : read_gain(self, other, &n)))
            return dtf_is_by_channel(other, n.x) && !are_moments_of_rows(&n) ? as_batch_norm(self, &n, other)
                                                                             : as_layer_norm(self, &n);
    }
    return none;
}

// --- What stands around the op

static dtf_output with_input(dtf_rewriter *self, dtf_output norm, int index, dtf_output input) {
    dtf_output inputs[] = {norm.node->inputs[X], norm.node->inputs[SCALE], norm.node->inputs[OFFSET]};
    inputs[index] = input;
    return self->tidy(self, dtf_build_from(self->builder, "LayerNorm", json_incref(norm.node->attrs), inputs, 3));
}

// A scale or an offset that follows a LayerNorm without one.
static dtf_output take_in_vector(dtf_rewriter *self, dtf_output value) {
    bool scales = dtf_is_made_by(value, "Mul");
    for (int side = 0; (scales || dtf_is_made_by(value, "Add") || dtf_is_made_by(value, "BiasAdd")) && side < 2;
         side++) {
        dtf_output norm = value.node->inputs[side], vector = value.node->inputs[!side];
        if (dtf_is_made_by(norm, "LayerNorm") && dtf_is_by_channel(vector, norm) &&
            dtf_is_filled_with(self->knowledge, norm.node->inputs[OFFSET], 0) &&
            (!scales || dtf_is_filled_with(self->knowledge, norm.node->inputs[SCALE], 1)))
            return with_input(self, norm, scales ? SCALE : OFFSET, dtf_as_vector(self, vector));
    }
    return none;
}

// Leading axes that are merged for a LayerNorm, and parted again.
static dtf_output drop_reshapes(dtf_rewriter *self, dtf_output value) {
    dtf_output norm = dtf_input_of(value, "Reshape", 0);
    dtf_output x = dtf_input_of(dtf_input_of(norm, "LayerNorm", X), "Reshape", 0);
    bool is = x.node && dtf_is_by_channel(norm.node->inputs[SCALE], x) && dtf_rank_of(x) == dtf_rank_of(value);
    for (int axis = 0; is && axis < dtf_rank_of(x); axis++)
        is = dtf_sizes_match(dtf_size_of(self->builder, x, axis), dtf_size_of(self->builder, value, axis));
    return is ? with_input(self, norm, X, x) : none;
}

dtf_output dtf_match_norms(dtf_rewriter *self, dtf_output value) {
    static dtf_output (*const rules[])(dtf_rewriter *, dtf_output) = {by_gain_and_shift, by_centring, take_in_vector,
                                                                      drop_reshapes};
    dtf_output better = none;
    for (size_t i = 0; i < DTF_COUNT(rules) && !better.node; i++)
        better = rules[i](self, value);
    return better;
}
