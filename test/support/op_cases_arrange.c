#include "support/op_case.h"

const op_case op_arrange_cases[] = {
    {0},
};
