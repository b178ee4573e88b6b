// What the two forms of a loop have in common: a While with its two functions, and TensorFlow 1's frame of Enter,
// Merge, Switch, LoopCond, NextIteration and Exit nodes.
#pragma once

#include "import/tensorflow/scope.h"

typedef struct {
    dtf_tf_place first;                // outside the loop
    dtf_tf_edge tested, entered, next; // in the condition, in the body, and what the body makes of it
    bool is_constant;
} dtf_tf_loop_variable;

typedef struct {
    dtf_tf_place node; // the While, or the LoopCond
    const dtf_tf_body *test, *body;
    dtf_tf_edge condition;
    int count;
    dtf_tf_loop_variable *variables;
} dtf_tf_loop_form;

// One turn's scopes, which for a frame are the same.
typedef struct {
    dtf_tf_scope *test, *body;
} dtf_tf_turn_scopes;

// The While or LoopCond that an output of a While or an Exit belongs to; or nowhere.
dtf_tf_place dtf_tf_loop_node(dtf_tf_place output);

// A refusal goes into the builder.
dtf_tf_loop_form dtf_tf_read_loop(dtf_tf_place node);

// The variable whose last value that output is; or -1.
int dtf_tf_loop_result(const dtf_tf_loop_form *form, dtf_tf_place output);

// A variable has its value once its `tested` is bound, and fails if it is read before.
dtf_tf_turn_scopes dtf_tf_begin_turn(const dtf_tf_loop_form *form);

static inline dtf_tf_place dtf_tf_within(dtf_tf_scope *scope, dtf_tf_edge edge) {
    return (dtf_tf_place){scope, edge.vertex, edge.port};
}
