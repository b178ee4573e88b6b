// Arithmetic on sizes while a graph is built, and the nodes whose shapes follow from it.
//
// A size is a polynomial in the named sizes, and in whatever cannot be multiplied out, such as a rounded quotient. So
// (batch × length × 64) / (batch × length × 16) is the number 4. What stays symbolic goes into a node as an expression
// of other tensors' shapes (ops/size_expression.h). Sizes live as long as the graph, and none is NULL.
#pragma once

#include "ir/builder.h"
#include "ops/size_expression.h"

typedef struct dtf_size dtf_size;

typedef struct {
    int rank;
    const dtf_size *of[DTF_MAX_RANK];
} dtf_sizes;

// It may be a fraction, such as a scale. Whole numbers are exact up to 2^53.
const dtf_size *dtf_size_number(dtf_builder *builder, double number);

// Of "none", or of an axis that x lacks, it is 1. The batch's size is the whole batch's.
const dtf_size *dtf_size_of(dtf_builder *builder, dtf_output x, int axis);
dtf_sizes dtf_sizes_of(dtf_builder *builder, dtf_output x);

// NULL if the node is not computed from a placeholder with that name.
const dtf_size *dtf_size_of_name(dtf_builder *builder, const dtf_node *node, int name);

// The product of the sizes [from, to).
const dtf_size *dtf_sizes_span(dtf_builder *builder, const dtf_sizes *sizes, int from, int to);

const dtf_size *dtf_size_sum(dtf_builder *builder, const dtf_size *a, const dtf_size *b);
const dtf_size *dtf_size_difference(dtf_builder *builder, const dtf_size *a, const dtf_size *b);
const dtf_size *dtf_size_product(dtf_builder *builder, const dtf_size *a, const dtf_size *b);
const dtf_size *dtf_size_ratio(dtf_builder *builder, const dtf_size *a, const dtf_size *b);    // not rounded
const dtf_size *dtf_size_quotient(dtf_builder *builder, const dtf_size *a, const dtf_size *b); // rounded down
const dtf_size *dtf_size_floor(dtf_builder *builder, const dtf_size *a);
const dtf_size *dtf_size_min(dtf_builder *builder, const dtf_size *a, const dtf_size *b);
const dtf_size *dtf_size_max(dtf_builder *builder, const dtf_size *a, const dtf_size *b);

// The nearest float32, as a model's own arithmetic would round it.
const dtf_size *dtf_size_float32(dtf_builder *builder, const dtf_size *a);

// These two are 1 or 0. They take a size that the data decides to be at least 1.
const dtf_size *dtf_size_less(dtf_builder *builder, const dtf_size *a, const dtf_size *b);
const dtf_size *dtf_size_equal(dtf_builder *builder, const dtf_size *a, const dtf_size *b);

// a × factor + offset
const dtf_size *dtf_size_linear(dtf_builder *builder, const dtf_size *a, double factor, double offset);

bool dtf_size_is_number(const dtf_size *size, double *number);
bool dtf_size_is(const dtf_size *size, double number);

// True if they are equal for any data.
bool dtf_sizes_match(const dtf_size *a, const dtf_size *b);

// `inputs` are those of the expression's node.
const dtf_size *dtf_size_from_expression(dtf_builder *builder, const dtf_size_expression *expression,
                                         const dtf_output *inputs);

// As JSON. The tensors that it reads are found among `inputs` from `first` on, or added to them.
json_t *dtf_size_to_expression(dtf_builder *builder, const dtf_size *size, dtf_outputs *inputs, size_t first);

// --- Nodes. One that would change nothing is not made.

dtf_output dtf_build_reshape(dtf_builder *builder, dtf_output x, const dtf_sizes *shape);

// x and the shape broadcast with each other, as in NumPy.
dtf_output dtf_build_broadcast(dtf_builder *builder, dtf_output x, const dtf_sizes *shape);

// `count` indexes of one axis, `step` apart from `begin` on. The step may be negative. All must lie within the axis.
dtf_output dtf_build_slice(dtf_builder *builder, dtf_output x, int axis, const dtf_size *begin, const dtf_size *count,
                           int64_t step);

// The int64 vector from 0 to count - 1.
dtf_output dtf_build_range(dtf_builder *builder, const dtf_size *count);

// A float32 or int64 scalar.
dtf_output dtf_build_size(dtf_builder *builder, const dtf_size *size, dtf_dtype dtype);

// A scalar of any dtype but string.
dtf_output dtf_build_number(dtf_builder *builder, double number, dtf_dtype dtype);
dtf_output dtf_build_cast(dtf_builder *builder, dtf_output x, dtf_dtype dtype);

// Axis i of the result is axis `perm[i]` of x.
dtf_output dtf_build_transpose(dtf_builder *builder, dtf_output x, const int *perm);

// The other axes keep their order.
dtf_output dtf_build_move_axis(dtf_builder *builder, dtf_output x, int from, int to);

// A new axis of size 1 that becomes `axis`; and without an axis of size 1.
dtf_output dtf_build_unsqueeze(dtf_builder *builder, dtf_output x, int axis);
dtf_output dtf_build_squeeze(dtf_builder *builder, dtf_output x, int axis);
