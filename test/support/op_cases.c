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

const op_case *const op_case_tables[] = {
    op_elementwise_cases,
    op_reduce_cases,
    op_array_cases,
    op_conv_cases,
    op_pooling_cases,
    op_layer_cases,
    op_embedding_cases,
    op_update_cases,
    op_summary_cases,
    op_composite_cases,
    NULL,
};
