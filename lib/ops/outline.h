// The shapes of a whole batch whose lists are padded to its own longest. The slices cannot have them as numbers.
//
// A value's outline is an empty tensor: an axis of size 0, and then the value's axes. So it travels like any other, and
// costs nothing. A placeholder's is a BatchOutline. Any other value's is an Outline of the outlines of its node's
// inputs, which runs only that op's shape inference.
#pragma once

#include "ir/builder.h"
#include "ops/runtime.h"
#include "ops/size_expression.h"

typedef struct {
    dtf_spec_attr spec;
    const char *op;
    json_t *with;   // its attributes
    json_t *inputs; // for each of its inputs the spec, and whether the next outline gives the actual shape
    int64_t port;
} dtf_outline_params;

dtf_spec dtf_outline_spec(const dtf_shape *shape);
dtf_shape dtf_outlined_shape(const dtf_spec *outline);

// A whole value's shape, which is a bound if it has an outline.
typedef struct {
    const dtf_shape *shape;
    dtf_output outline; // "none" if the shape is the same in every step
} dtf_whole_shape;

static inline dtf_whole_shape dtf_whole_input(const dtf_splitting *s, int input) {
    return (dtf_whole_shape){&s->whole->inputs[input].shape, s->input_outlines[input]};
}

static inline dtf_whole_shape dtf_whole_output(const dtf_splitting *s, int port) {
    return (dtf_whole_shape){&s->whole->outputs[port].shape, s->output_outlines[port]};
}

// The product of the sizes [from, to): an integer, or an expression (ops/size_expression.h) that reads the outline.
// That is found among `inputs`, or added to them.
json_t *dtf_whole_span(dtf_whole_shape whole, int from, int to, dtf_outputs *inputs);

// These take over their JSON. An operation on two numbers gives a number.
json_t *dtf_operate_on_sizes(dtf_size_operator kind, json_t *a, json_t *b);
dtf_output dtf_build_real_size(dtf_builder *builder, json_t *size, const dtf_outputs *inputs);
dtf_output dtf_build_with_sizes(dtf_builder *builder, const char *op, json_t *sizes, const dtf_outputs *inputs);
