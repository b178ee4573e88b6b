// The TensorFlow ops that dtf reads. Each family's file defines one array, ended by an op without a name.
#pragma once

#include "import/tensorflow/scope.h"

// NULL if there is none.
const dtf_tf_op *dtf_tf_op_find(const char *name);

// Every op in turn, then NULL.
const dtf_tf_op *dtf_tf_op_at(size_t index);

// For dtf_tf_bodies_index.
int dtf_tf_port_of(const char *op, const char *output);
