#include "ir/op.h"

const dtf_op dtf_activation_ops[] = {
    {0},
};
