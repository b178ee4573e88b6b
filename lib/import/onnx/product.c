// ONNX's matrix products.
#include "import/onnx/node.h"

// A vector is a row on the left and a column on the right, and that axis leaves the result.
static void matmul(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0), y = dtf_onnx_input(node, 1);
    bool is_row = dtf_onnx_rank(node, 0) == 1, is_column = dtf_onnx_rank(node, 1) == 1;
    dtf_output product = dtf_onnx_apply(node, "MatMul", is_row ? dtf_build_unsqueeze(b, x, 0) : x,
                                        is_column ? dtf_build_unsqueeze(b, y, 1) : y);
    product = is_row ? dtf_build_squeeze(b, product, dtf_spec_of(product).shape.rank - 2) : product;
    dtf_onnx_give(node, 0, is_column ? dtf_build_squeeze(b, product, dtf_spec_of(product).shape.rank - 1) : product);
}

static dtf_output scaled(dtf_onnx_node *node, dtf_output x, double factor) {
    return factor == 1 ? x : dtf_onnx_apply(node, "Mul", x, dtf_onnx_number(node, factor, x));
}

static void gemm(dtf_onnx_node *node) {
    dtf_builder *b = node->builder;
    dtf_output x = dtf_onnx_input(node, 0);
    bool is_row = dtf_onnx_rank(node, 0) == 1;
    json_t *attrs = json_pack("{s:b, s:b}", "transpose_a", dtf_onnx_int(node, "transA", 0) && !is_row, "transpose_b",
                              dtf_onnx_int(node, "transB", 0) != 0);
    dtf_output product =
        dtf_build(b, "MatMul", attrs, is_row ? dtf_build_unsqueeze(b, x, 0) : x, dtf_onnx_input(node, 1));
    product = is_row ? dtf_build_squeeze(b, product, 0) : product;
    product = scaled(node, product, dtf_onnx_real(node, "alpha", 1));
    double beta = dtf_onnx_real(node, "beta", 1);
    bool adds = node->input_count > 2 && beta != 0;
    dtf_onnx_give(node, 0,
                  adds ? dtf_onnx_apply(node, "Add", product, scaled(node, dtf_onnx_input(node, 2), beta)) : product);
}

const dtf_onnx_op dtf_onnx_product_ops[] = {
    {"MatMul", matmul, 2, .max_inputs = 2},
    {"Gemm", gemm, 2, .max_inputs = 3},
    {"Einsum", dtf_onnx_same, 1, .max_inputs = DTF_ONNX_ANY},
    {0},
};
