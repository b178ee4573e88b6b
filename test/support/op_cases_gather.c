#include "support/op_case.h"

const op_case op_gather_cases[] = {
    {0},
};
