// TensorFlow's cross-entropies. Their second outputs serve only the file's own gradients.
#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_loss_ops[] = {
    {"SoftmaxCrossEntropyWithLogits", dtf_tf_same, 2, 2, "SoftmaxCrossEntropy", .outputs = "loss backprop"},
    {"SparseSoftmaxCrossEntropyWithLogits", dtf_tf_same, 2, 2, "SparseSoftmaxCrossEntropy", .outputs = "loss backprop"},
    {0},
};
