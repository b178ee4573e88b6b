// The table of ops. Each family's file defines one array, ended by an op without a name.
#pragma once

#include "ir/op.h"

// NULL if there is none. Internal ops are found too.
const dtf_op *dtf_op_find(const char *name);

// Every op in turn, then NULL.
const dtf_op *dtf_op_at(size_t index);
