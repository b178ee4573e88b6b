#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_reduction_ops[] = {
    {0},
};
