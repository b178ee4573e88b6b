#include "support/op_case.h"

const op_case op_sized_cases[] = {
    {0},
};
