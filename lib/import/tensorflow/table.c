#include "import/tensorflow/table.h"

#include <string.h>

extern const dtf_tf_op dtf_tf_basic_ops[];
extern const dtf_tf_op dtf_tf_variable_ops[];
extern const dtf_tf_op dtf_tf_lookup_ops[];
extern const dtf_tf_op dtf_tf_bag_ops[];
extern const dtf_tf_op dtf_tf_elementwise_ops[];
extern const dtf_tf_op dtf_tf_reduction_ops[];
extern const dtf_tf_op dtf_tf_product_ops[];
extern const dtf_tf_op dtf_tf_window_ops[];
extern const dtf_tf_op dtf_tf_norm_ops[];
extern const dtf_tf_op dtf_tf_loss_ops[];
extern const dtf_tf_op dtf_tf_random_ops[];
extern const dtf_tf_op dtf_tf_sampler_ops[];
extern const dtf_tf_op dtf_tf_backward_ops[];
extern const dtf_tf_op dtf_tf_shape_ops[];
extern const dtf_tf_op dtf_tf_index_ops[];
extern const dtf_tf_op dtf_tf_condition_ops[];
extern const dtf_tf_op dtf_tf_assignment_ops[];
extern const dtf_tf_op dtf_tf_loop_ops[];
extern const dtf_tf_op dtf_tf_list_ops[];
extern const dtf_tf_op dtf_tf_block_lstm_ops[];
extern const dtf_tf_op dtf_tf_augmentation_ops[];
extern const dtf_tf_op dtf_tf_vocabulary_ops[];

static const dtf_tf_op *const families[] = {
    dtf_tf_basic_ops,     dtf_tf_variable_ops, dtf_tf_lookup_ops,     dtf_tf_bag_ops,          dtf_tf_elementwise_ops,
    dtf_tf_reduction_ops, dtf_tf_product_ops,  dtf_tf_window_ops,     dtf_tf_norm_ops,         dtf_tf_loss_ops,
    dtf_tf_random_ops,    dtf_tf_shape_ops,    dtf_tf_index_ops,      dtf_tf_condition_ops,    dtf_tf_assignment_ops,
    dtf_tf_loop_ops,      dtf_tf_list_ops,     dtf_tf_block_lstm_ops, dtf_tf_augmentation_ops, dtf_tf_vocabulary_ops,
    dtf_tf_sampler_ops,   dtf_tf_backward_ops,
};

const dtf_tf_op *dtf_tf_op_at(size_t index) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_tf_op *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

const dtf_tf_op *dtf_tf_op_find(const char *name) {
    for (size_t i = 0; i < DTF_COUNT(families); i++)
        for (const dtf_tf_op *op = families[i]; op->name; op++)
            if (*op->name == *name && strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

// An output that the row does not list gets a port that no translator gives.
int dtf_tf_port_of(const char *op, const char *output) {
    const dtf_tf_op *row = dtf_tf_op_find(op);
    if (!row || !row->outputs)
        return 0;
    int port = 0;
    for (const char *at = row->outputs; *at; port++) {
        size_t length = strcspn(at, " ");
        if (length == strlen(output) && strncmp(at, output, length) == 0)
            break;
        at += length + (at[length] == ' ');
    }
    return port;
}
