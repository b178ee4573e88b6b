// The ONNX ops that dtf reads. Each family's file defines one array, ended by an op without a name.
#pragma once

#include "import/onnx/node.h"

// NULL if there is none.
const dtf_onnx_op *dtf_onnx_op_find(const char *name);

// Every op in turn, then NULL.
const dtf_onnx_op *dtf_onnx_op_at(size_t index);
