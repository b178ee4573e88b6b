#include "support/op_case.h"

const op_case op_function_cases[] = {
    {0},
};
