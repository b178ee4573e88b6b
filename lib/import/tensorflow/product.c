// TensorFlow's matrix products.
#include "base/json.h"
#include "import/tensorflow/node.h"

static void give_product(dtf_tf_node *node, const char *transposes_a, const char *transposes_b) {
    json_t *attrs = json_pack("{s:b, s:b}", "transpose_a", dtf_tf_flag(node, transposes_a, false), "transpose_b",
                              dtf_tf_flag(node, transposes_b, false));
    dtf_tf_give(node, 0, dtf_build(node->builder, "MatMul", attrs, dtf_tf_input(node, 0), dtf_tf_input(node, 1)));
}

static void matmul(dtf_tf_node *node) {
    give_product(node, "transpose_a", "transpose_b");
}

static void batch_matmul(dtf_tf_node *node) {
    give_product(node, "adj_x", "adj_y");
}

static void einsum(dtf_tf_node *node) {
    dtf_tf_give_op(node, json_pack("{s:o}", "equation", dtf_json_text(dtf_tf_string(node, "equation", ""))));
}

const dtf_tf_op dtf_tf_product_ops[] = {
    {"MatMul", matmul, 2, 2, .ignored = "grad_a grad_b"},
    {"SparseMatMul", matmul, 2, 2, .ignored = "a_is_sparse b_is_sparse"},
    {"BatchMatMul", batch_matmul, 2, 2, .ignored = "grad_x grad_y"},
    {"BatchMatMulV2", batch_matmul, 2, 2, .ignored = "grad_x grad_y"},
    {"BatchMatMulV3", batch_matmul, 2, 2, .ignored = "grad_x grad_y"},
    {"Einsum", einsum, 1, .max_inputs = DTF_TF_ANY},
    {0},
};
