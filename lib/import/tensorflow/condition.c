#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_condition_ops[] = {
    {0},
};
