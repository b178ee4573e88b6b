// What the rules of import/tidy.h share. A rule looks at one new value, whose inputs are tidy, and gives a better one
// of the same shape, or "none".
#pragma once

#include "base/map.h"
#include "import/known.h"

typedef struct dtf_rewriter {
    dtf_builder *builder;
    dtf_knowledge *knowledge;

    // What a rule builds goes through this, which applies the rules to it in turn, and merges it with its like.
    dtf_output (*tidy)(struct dtf_rewriter *rewriter, dtf_output value);

    dtf_int_map shared; // by id, the new nodes that stand for one with several readers
} dtf_rewriter;

// dtf_rewrite(rewriter, "Mul", NULL, x, y)
#define dtf_rewrite(rewriter, ...) (rewriter)->tidy(rewriter, dtf_build((rewriter)->builder, __VA_ARGS__))

static inline bool dtf_is_made_by(dtf_output value, const char *op) {
    return value.node && dtf_node_is(value.node, op);
}

// "none" unless the value is made by that op.
static inline dtf_output dtf_input_of(dtf_output value, const char *op, int input) {
    return value.node && dtf_node_is(value.node, op) ? value.node->inputs[input] : (dtf_output){0};
}

static inline int dtf_rank_of(dtf_output value) {
    return dtf_spec_of(value).shape.rank;
}

// NaN unless it is one fixed number.
double dtf_number_in(dtf_rewriter *self, dtf_output value);

// Whether all the elements are that fixed number, in a tensor of any size.
bool dtf_is_filled_with(dtf_knowledge *knowledge, dtf_output value, double number);

// Of a commutative op with a number that adds no axes: the other input, or "none".
dtf_output dtf_beside_number(dtf_rewriter *self, dtf_output value, const char *op, double *number);

// Whether it broadcasts to x with one element for each index of the last axis, whose size must be a number.
bool dtf_is_by_channel(dtf_output value, dtf_output x);

dtf_output dtf_as_vector(dtf_rewriter *self, dtf_output value);
