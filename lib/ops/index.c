#include "ir/op.h"

const dtf_op dtf_index_ops[] = {
    {0},
};
