#include "support/op_case.h"

extern const op_case op_elementwise_cases[];
extern const op_case op_reduce_cases[];
extern const op_case op_array_cases[];
extern const op_case op_conv_cases[];
extern const op_case op_pooling_cases[];
extern const op_case op_layer_cases[];
extern const op_case op_embedding_cases[];
extern const op_case op_update_cases[];
extern const op_case op_summary_cases[];
extern const op_case op_composite_cases[];
extern const op_case op_function_cases[];
extern const op_case op_index_cases[];
extern const op_case op_recurrent_cases[];
extern const op_case op_gather_cases[];
extern const op_case op_arrange_cases[];
extern const op_case op_einsum_cases[];
extern const op_case op_resize_cases[];
extern const op_case op_loss_cases[];
extern const op_case op_norm_cases[];
extern const op_case op_sized_cases[];

const op_case *const op_case_tables[] = {
    op_elementwise_cases, op_reduce_cases,   op_array_cases,
    op_conv_cases,        op_pooling_cases,  op_layer_cases,
    op_embedding_cases,   op_update_cases,   op_summary_cases,
    op_composite_cases,   op_function_cases, op_index_cases,
    op_recurrent_cases,   op_gather_cases,   op_arrange_cases,
    op_einsum_cases,      op_resize_cases,   op_loss_cases,
    op_norm_cases,        op_sized_cases,    NULL,
};
