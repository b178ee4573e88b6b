#include "support/op_case.h"

const op_case op_index_cases[] = {
    {0},
};
