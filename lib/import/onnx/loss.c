// ONNX's losses, whose classes are the second axis.
#include "import/onnx/node.h"

static void class_loss(dtf_onnx_node *node) {
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    dtf_builder *b = node->builder;
    int last = dtf_onnx_rank(node, 0) - 1;
    if (last < 1)
        dtf_onnx_refuse(node, "an input without classes");
    json_t *attrs = json_pack("{s:s}", "reduction", reductions[dtf_onnx_choice(node, "reduction", reductions)]);
    if (dtf_onnx_attribute(node, "ignore_index"))
        json_object_set_new(attrs, "ignore", json_integer(dtf_onnx_int(node, "ignore_index", 0)));
    dtf_output scores = dtf_onnx_input(node, 0);
    const char *op = node->op;
    if (last == 1 && dtf_node_is(scores.node, "LogSoftmax")) { // one pass over the logits does both
        scores = scores.node->inputs[0];
        op = "CrossEntropy";
    }
    dtf_output inputs[] = {dtf_build_move_axis(b, scores, 1, last), dtf_onnx_input(node, 1), dtf_onnx_input(node, 2)};
    dtf_onnx_give(node, 0, dtf_build_from(b, op, attrs, inputs, node->input_count));
    if (dtf_onnx_wants(node, 1))
        dtf_onnx_give(node, 1, dtf_build_move_axis(b, dtf_onnx_apply(node, "LogSoftmax", inputs[0]), last, 1));
}

const dtf_onnx_op dtf_onnx_loss_ops[] = {
    {"SoftmaxCrossEntropyLoss", class_loss, 2, 3, .op = "CrossEntropy"},
    {"NegativeLogLikelihoodLoss", class_loss, 2, 3, .op = "NegativeLogLikelihood"},
    {0},
};
