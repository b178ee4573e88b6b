#include "import/tensorflow/node.h"
#include "import/tensorflow/weights.h"

const dtf_tf_kind dtf_tf_handle = {"the handle of a variable"}, dtf_tf_reference = {"a variable"};

const dtf_tf_op dtf_tf_variable_ops[] = {
    {0},
};
