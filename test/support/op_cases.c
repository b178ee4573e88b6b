#include "support/op_case.h"

extern const op_case op_elementwise_cases[];
extern const op_case op_reduce_cases[];
extern const op_case op_array_cases[];

const op_case *const op_case_tables[] = {
    op_elementwise_cases,
    op_reduce_cases,
    op_array_cases,
    NULL,
};
