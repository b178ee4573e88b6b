// What the gradient hooks of several op families share.
#pragma once

#include "ir/builder.h"

// Which of two inputs to serve first. A weight's gradient has to travel, so it goes before an activation's.
int dtf_derive_first_input(const dtf_node *node);

// Sums `full`, a gradient with the broadcast shape of all the node's inputs, down to the shape of one of them.
// The last `own_axes` axes take no part in broadcasting.
dtf_output dtf_derive_unbroadcast(const dtf_gradient *gradient, int input, dtf_output full, int own_axes);

// A hook: every wanted input gets the output's gradient.
void dtf_derive_pass_through(dtf_gradient *gradient);

// Gives input 0 the gradient `op(dy, operand)`, where `op` takes the node's own attributes.
void dtf_derive_by(dtf_gradient *gradient, const char *op, dtf_output operand);

// Defines a hook that does that with the node's input 0, or with its output 0.
#define DTF_DERIVE_FROM_INPUT(hook, op) \
    static void hook(dtf_gradient *gradient) { \
        dtf_derive_by(gradient, op, gradient->node->inputs[0]); \
    }
#define DTF_DERIVE_FROM_OUTPUT(hook, op) \
    static void hook(dtf_gradient *gradient) { \
        dtf_derive_by(gradient, op, (dtf_output){gradient->node, 0}); \
    }
