// TensorFlow's cross-entropies. Their second outputs serve only the file's own gradients.
#include "import/tensorflow/node.h"

// The logits and the labels may broadcast.
static void softmax_entropy(dtf_tf_node *node) {
    dtf_builder *b = node->builder;
    dtf_output logits = dtf_tf_input(node, 0), labels = dtf_tf_input(node, 1);
    dtf_sizes shape = dtf_sizes_of(b, dtf_tf_apply(node, "Add", logits, labels));
    logits = dtf_build_broadcast(b, logits, &shape);
    labels = dtf_build_broadcast(b, labels, &shape);
    dtf_tf_give(node, 0, dtf_build(b, "SoftmaxCrossEntropy", json_pack("{s:b}", "_normalized", true), logits, labels));
}

const dtf_tf_op dtf_tf_loss_ops[] = {
    {"SoftmaxCrossEntropyWithLogits", softmax_entropy, 2, 2, .outputs = "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", dtf_tf_same, 2, 2, "SparseSoftmaxCrossEntropy", .outputs = "loss backprop"},
    {0},
};
