// Runs a node's translator, with the checks and mends that hold for every op.
#pragma once

#include "import/tensorflow/scope.h"

// For dtf_tf_reader.translate.
bool dtf_tf_translate_node(dtf_tf_place place, const dtf_tf_op *op);
