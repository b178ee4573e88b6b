#include "graph/op.h"

const dtf_op dtf_runtime_ops[] = {{0}};
