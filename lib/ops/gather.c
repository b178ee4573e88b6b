#include "ir/op.h"

const dtf_op dtf_gather_ops[] = {
    {0},
};
