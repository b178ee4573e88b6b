#include "import/tensorflow/node.h"

const dtf_tf_op dtf_tf_loss_ops[] = {
    {0},
};
