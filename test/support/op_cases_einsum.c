#include "support/op_case.h"

const op_case op_einsum_cases[] = {
    {0},
};
