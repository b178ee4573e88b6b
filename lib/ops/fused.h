// Fused: a few elementwise float32 ops in one pass over memory, with the bits that they give one by one.
#pragma once

#include <jansson.h>

#include "ir/graph.h"

enum { DTF_FUSED_INPUTS = 6, DTF_FUSED_STEPS = 8 };

typedef struct {
    const char *op;
    int operands[2]; // an input's index, or DTF_FUSED_INPUTS plus an earlier step's; a unary op has its own twice
} dtf_fused_step;

typedef struct {
    json_t *steps; // [[OP, OPERAND...]...]; the last gives the output
    double cost;   // of an element, in floating-point operations
    int step_count;
    dtf_fused_step parsed[DTF_FUSED_STEPS];
} dtf_fused_params;

// What a step calls the node's function. Steps have no attributes, so the other form of Gelu has a name of its own.
const char *dtf_fused_step_name(const dtf_node *node);
