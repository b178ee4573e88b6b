#include "support/op_case.h"

const op_case op_resize_cases[] = {
    {0},
};
