#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_shape_ops[] = {
    {0},
};
