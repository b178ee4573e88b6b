#include "support/op_case.h"

const op_case op_loss_cases[] = {
    {0},
};
