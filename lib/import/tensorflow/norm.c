// Normalizations.
#include "import/rewriter.h"
#include "import/statistics.h"
#include "import/tensorflow/images.h"
#include "ops/compose.h"

enum { X, SCALE, OFFSET, MEAN, VARIANCE };

// Keras 2 normalizes layers as the channels of [1, rows, features, 1].
static bool is_layer_norm(dtf_tf_node *node) {
    dtf_shape x = dtf_spec_of(dtf_tf_input(node, X)).shape;
    return dtf_tf_has_channels_first(node) && x.rank == 4 && x.dims[0] == 1 && x.dims[3] == 1 &&
           dtf_is_filled_with(node->knowledge, dtf_tf_input(node, SCALE), 1) &&
           dtf_is_filled_with(node->knowledge, dtf_tf_input(node, OFFSET), 0);
}

static void layer_norm(dtf_tf_node *node, double epsilon) {
    dtf_builder *b = node->builder;
    dtf_sizes shape = dtf_sizes_of(b, dtf_tf_input(node, X)), features = {1, {shape.of[2]}};
    dtf_output rows = dtf_build_reshape(b, dtf_tf_input(node, X), &(dtf_sizes){2, {shape.of[1], shape.of[2]}});
    dtf_output ones = dtf_build_broadcast(b, dtf_build_scalar(b, 1), &features),
               zeros = dtf_build_broadcast(b, dtf_build_scalar(b, 0), &features);
    dtf_output y = dtf_build(b, "LayerNorm", json_pack("{s:f}", "epsilon", epsilon), rows, ones, zeros);
    dtf_tf_give(node, 0, dtf_build_reshape(b, y, &shape));
}

// Outputs 1 and 2 go `factor` of the way from the inputs to the batch's statistics, and pass no gradient on.
static void normalize_by_batch(dtf_tf_node *node, double epsilon, double factor) {
    dtf_builder *b = node->builder;
    dtf_batch_normalized made =
        dtf_build_batch_normalized(b, dtf_tf_to_channels_last(node, dtf_tf_input(node, X)), dtf_tf_input(node, SCALE),
                                   dtf_tf_input(node, OFFSET), epsilon);
    dtf_tf_give(node, 0, dtf_tf_from_channels_last(node, made.y));
    for (int i = 0; i < 2; i++) {
        dtf_output value = i ? made.unbiased_variance : made.mean;
        if (factor != 1)
            value = dtf_tf_apply(node, "Add", dtf_build_by_number(b, "Mul", dtf_tf_input(node, MEAN + i), 1 - factor),
                                 dtf_build_by_number(b, "Mul", value, factor));
        dtf_tf_give(node, 1 + i, dtf_tf_apply(node, "StopGradient", value));
    }
}

static void normalize_by_inputs(dtf_tf_node *node, double epsilon) {
    dtf_output inputs[VARIANCE + 1] = {dtf_tf_to_channels_last(node, dtf_tf_input(node, X))};
    for (int i = SCALE; i <= VARIANCE; i++)
        inputs[i] = dtf_tf_input(node, i);
    json_t *attrs = json_pack("{s:f, s:s}", "epsilon", epsilon, "statistics", "moving");
    dtf_output y = dtf_build_from(node->builder, "BatchNorm", attrs, inputs, DTF_COUNT(inputs));
    dtf_tf_give(node, 0, dtf_tf_from_channels_last(node, y));
    for (int i = 0; i < 2; i++)
        dtf_tf_give(node, 1 + i, dtf_tf_apply(node, "StopGradient", inputs[MEAN + i]));
}

static void batch_norm(dtf_tf_node *node) {
    double epsilon = dtf_tf_real(node, "epsilon", 1e-4F), factor = dtf_tf_real(node, "exponential_avg_factor", 1);
    if (!dtf_tf_flag(node, "is_training", true))
        normalize_by_inputs(node, epsilon);
    else if (is_layer_norm(node))
        layer_norm(node, epsilon);
    else
        normalize_by_batch(node, epsilon, factor);
}

// Its alpha is for the sum of the squares, and dtf's for their mean.
static void local_response_norm(dtf_tf_node *node) {
    int64_t radius = dtf_tf_int(node, "depth_radius", 5);
    json_int_t size = radius < 0 || radius > INT32_MAX ? 0 : 2 * radius + 1;
    dtf_tf_give_op(node, json_pack("{s:I, s:f, s:f, s:f}", "size", size, "alpha",
                                   dtf_tf_real(node, "alpha", 1) * (double)size, "beta", dtf_tf_real(node, "beta", 0.5),
                                   "bias", dtf_tf_real(node, "bias", 1)));
}

#define BATCH_NORM \
    batch_norm, 5, 5, .lazy = 1 << MEAN | 1 << VARIANCE, \
                      .outputs = "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3"

const dtf_tf_op dtf_tf_norm_ops[] = {
    {"FusedBatchNorm", BATCH_NORM},
    {"FusedBatchNormV2", BATCH_NORM},
    {"FusedBatchNormV3", BATCH_NORM},
    {"LRN", local_response_norm, 1, 1, .op = "LocalResponseNorm"},
    {0},
};
