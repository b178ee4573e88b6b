#include "import/onnx/table.h"

extern const dtf_onnx_op dtf_onnx_elementwise_ops[];
extern const dtf_onnx_op dtf_onnx_shape_ops[];
extern const dtf_onnx_op dtf_onnx_index_ops[];
extern const dtf_onnx_op dtf_onnx_product_ops[];
extern const dtf_onnx_op dtf_onnx_reduction_ops[];
extern const dtf_onnx_op dtf_onnx_window_ops[];
extern const dtf_onnx_op dtf_onnx_sampling_ops[];
extern const dtf_onnx_op dtf_onnx_norm_ops[];
extern const dtf_onnx_op dtf_onnx_loss_ops[];
extern const dtf_onnx_op dtf_onnx_recurrent_ops[];
extern const dtf_onnx_op dtf_onnx_attention_ops[];
extern const dtf_onnx_op dtf_onnx_random_ops[];
extern const dtf_onnx_op dtf_onnx_flow_ops[];

static const dtf_onnx_op *const families[] = {
    dtf_onnx_elementwise_ops, dtf_onnx_shape_ops, dtf_onnx_index_ops,    dtf_onnx_product_ops,   dtf_onnx_reduction_ops,
    dtf_onnx_window_ops,      dtf_onnx_norm_ops,  dtf_onnx_loss_ops,     dtf_onnx_recurrent_ops, dtf_onnx_attention_ops,
    dtf_onnx_random_ops,      dtf_onnx_flow_ops,  dtf_onnx_sampling_ops,
};

const dtf_onnx_op *dtf_onnx_op_at(size_t index) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_onnx_op *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

const dtf_onnx_op *dtf_onnx_op_find(const char *name) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_onnx_op *op = families[i]; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    return NULL;
}
