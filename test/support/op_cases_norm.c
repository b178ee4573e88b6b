#include "support/op_case.h"

const op_case op_norm_cases[] = {
    {0},
};
