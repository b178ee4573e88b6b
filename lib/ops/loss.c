#include "ir/op.h"

const dtf_op dtf_loss_ops[] = {
    {0},
};
