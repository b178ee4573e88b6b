#include "ir/op.h"

const dtf_op dtf_recurrent_ops[] = {
    {0},
};
