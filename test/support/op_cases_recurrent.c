#include "support/op_case.h"

const op_case op_recurrent_cases[] = {
    {0},
};
