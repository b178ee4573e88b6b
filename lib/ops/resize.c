#include "ir/op.h"

const dtf_op dtf_resize_ops[] = {
    {0},
};
