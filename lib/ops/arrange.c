#include "ir/op.h"

const dtf_op dtf_arrange_ops[] = {
    {0},
};
