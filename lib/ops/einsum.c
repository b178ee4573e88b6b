#include "ir/op.h"

const dtf_op dtf_einsum_ops[] = {
    {0},
};
