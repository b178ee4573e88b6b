#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_product_ops[] = {
    {0},
};
