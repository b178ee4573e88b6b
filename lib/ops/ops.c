#include "ops/ops.h"

#include <pthread.h>

#include "base/map.h"

extern const dtf_op dtf_runtime_ops[];
extern const dtf_op dtf_variable_ops[];
extern const dtf_op dtf_apply_ops[];
extern const dtf_op dtf_bfloat16_ops[];
extern const dtf_op dtf_random_ops[];
extern const dtf_op dtf_source_ops[];
extern const dtf_op dtf_flow_ops[];
extern const dtf_op dtf_binary_ops[];
extern const dtf_op dtf_unary_ops[];
extern const dtf_op dtf_matmul_ops[];
extern const dtf_op dtf_reduce_ops[];
extern const dtf_op dtf_softmax_ops[];
extern const dtf_op dtf_reshape_ops[];
extern const dtf_op dtf_array_ops[];
extern const dtf_op dtf_embedding_ops[];
extern const dtf_op dtf_norm_ops[];
extern const dtf_op dtf_window_ops[];
extern const dtf_op dtf_fused_ops[];
extern const dtf_op dtf_moments_ops[];
extern const dtf_op dtf_ranks_ops[];
extern const dtf_op dtf_range_ops[];
extern const dtf_op dtf_collective_ops[];
extern const dtf_op dtf_composite_ops[];
extern const dtf_op dtf_activation_ops[];
extern const dtf_op dtf_logic_ops[];
extern const dtf_op dtf_index_ops[];
extern const dtf_op dtf_recurrent_ops[];
extern const dtf_op dtf_gather_ops[];
extern const dtf_op dtf_arrange_ops[];
extern const dtf_op dtf_einsum_ops[];
extern const dtf_op dtf_resize_ops[];
extern const dtf_op dtf_loss_ops[];
extern const dtf_op dtf_layer_ops[];
extern const dtf_op dtf_sized_ops[];
extern const dtf_op dtf_table_ops[];
extern const dtf_op dtf_bag_ops[];
extern const dtf_op dtf_mask_ops[];
extern const dtf_op dtf_outline_ops[];
extern const dtf_op dtf_special_ops[];
extern const dtf_op dtf_steering_ops[];

static const dtf_op *const families[] = {
    dtf_source_ops,  dtf_flow_ops,     dtf_binary_ops,    dtf_unary_ops,      dtf_matmul_ops,    dtf_reduce_ops,
    dtf_softmax_ops, dtf_reshape_ops,  dtf_array_ops,     dtf_range_ops,      dtf_runtime_ops,   dtf_variable_ops,
    dtf_apply_ops,   dtf_bfloat16_ops, dtf_random_ops,    dtf_embedding_ops,  dtf_norm_ops,      dtf_window_ops,
    dtf_fused_ops,   dtf_moments_ops,  dtf_ranks_ops,     dtf_collective_ops, dtf_composite_ops, dtf_activation_ops,
    dtf_logic_ops,   dtf_index_ops,    dtf_recurrent_ops, dtf_gather_ops,     dtf_arrange_ops,   dtf_einsum_ops,
    dtf_resize_ops,  dtf_loss_ops,     dtf_layer_ops,     dtf_sized_ops,      dtf_table_ops,     dtf_bag_ops,
    dtf_mask_ops,    dtf_outline_ops,  dtf_special_ops,   dtf_steering_ops,
};

static pthread_once_t indexed = PTHREAD_ONCE_INIT;
static dtf_map by_name;
static DTF_VEC(const dtf_op *) in_order;

static void index_ops(void) {
    for (size_t i = 0; i < DTF_COUNT(families); i++) {
        for (const dtf_op *op = families[i]; op->name; op++) {
            dtf_map_put(&by_name, op->name, (void *)op);
            DTF_PUSH(&in_order, op);
        }
    }
}

const dtf_op *dtf_op_find(const char *name) {
    pthread_once(&indexed, index_ops);
    return dtf_map_get(&by_name, name);
}

const dtf_op *dtf_op_at(size_t index) {
    pthread_once(&indexed, index_ops);
    return index < in_order.count ? in_order.items[index] : NULL;
}
