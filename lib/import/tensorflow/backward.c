// What tf.gradients adds for dense and convolutional layers. A loss reads these if it has a gradient penalty.
#include "import/tensorflow/node.h"
#include "ops/compose.h"

static void of_rectifier(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output dy = dtf_tf_input(node, 0), is_on = dtf_build_by_number(b, "Greater", dtf_tf_input(node, 1), 0);
    dtf_output leak = dtf_tf_is_among(node->row->name, "LeakyReluGrad")
                          ? dtf_build_by_number(b, "Mul", dy, dtf_tf_real(node, "alpha", 0.2))
                          : dtf_tf_number(node, 0, dy);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Select", is_on, dy, leak));
}

static void of_tanh(dtf_tf_node *node) {
    dtf_output y = dtf_tf_input(node, 0);
    dtf_output slope = dtf_tf_apply(node, "Sub", dtf_tf_number(node, 1, y), dtf_tf_apply(node, "Square", y));
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Mul", dtf_tf_input(node, 1), slope));
}

static void of_sigmoid(dtf_tf_node *node) {
    dtf_output y = dtf_tf_input(node, 0), rest = dtf_tf_apply(node, "Sub", dtf_tf_number(node, 1, y), y);
    dtf_tf_give(node, 0, dtf_tf_apply(node, "Mul", dtf_tf_input(node, 1), dtf_tf_apply(node, "Mul", y, rest)));
}

// For each of two shapes, the axes of their broadcast that its gradient is summed over.
static void summed_axes(dtf_tf_node *node) {
    dtf_sizes shapes[2] = {dtf_tf_known(node, shape, 0, "s0"), dtf_tf_known(node, shape, 1, "s1")};
    int rank = DTF_MAX(shapes[0].rank, shapes[1].rank);
    for (int i = 0; i < 2; i++) {
        int64_t axes[DTF_MAX_RANK] = {0}, count = 0;
        for (int axis = 0, own = shapes[i].rank - rank; axis < rank; axis++, own++)
            if (own < 0 || dtf_size_is(shapes[i].of[own], 1))
                axes[count++] = axis;
        dtf_output list = dtf_build_constant(node->builder, &(dtf_spec){DTF_INT64, .shape = {1, {count}}}, axes);
        dtf_tf_give(node, i, dtf_build_cast(node->builder, list, dtf_spec_of(dtf_tf_input(node, 0)).dtype));
    }
}

const dtf_tf_op dtf_tf_backward_ops[] = {
    {"ReluGrad", of_rectifier, 2, .max_inputs = 2},
    {"LeakyReluGrad", of_rectifier, 2, .max_inputs = 2},
    {"TanhGrad", of_tanh, 2, .max_inputs = 2},
    {"SigmoidGrad", of_sigmoid, 2, .max_inputs = 2},
    {"BroadcastGradientArgs", summed_axes, 2, 2, .outputs = "r0 r1"},
    {0},
};
