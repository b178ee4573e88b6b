#include "ir/op.h"

const dtf_op dtf_logic_ops[] = {
    {0},
};
