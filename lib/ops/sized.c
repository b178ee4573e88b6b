#include "ir/op.h"

const dtf_op dtf_sized_ops[] = {
    {0},
};
