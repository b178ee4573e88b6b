#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_index_ops[] = {
    {0},
};
