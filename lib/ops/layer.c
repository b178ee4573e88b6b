#include "ir/op.h"

const dtf_op dtf_layer_ops[] = {
    {0},
};
