// A tensor of dtf's graph as an ONNX value holds it: with its axes in any order, and perhaps without those of size 1.
//
// So a Transpose makes no node. Most ops work in whatever order they are given, and the rest ask for the one that they
// need. A convolution asks for NCHW and leaves its result so, which is why nothing is moved between two of them.
#pragma once

#include "export/onnx/draft.h"

// The value's axis i is the tensor's axis `of[i]`.
typedef struct {
    int rank;
    int of[DTF_MAX_RANK];
} dtf_axis_order;

typedef struct {
    dtf_draft_value *value;
    dtf_shape shape; // the tensor's
    dtf_axis_order order;
} dtf_term;

dtf_axis_order dtf_order_plain(int rank);
bool dtf_order_is_plain(const dtf_axis_order *order, int rank);

// The value's axis that holds the tensor's, or -1.
int dtf_order_place(const dtf_axis_order *order, int axis);

// The same for a set of bits. Those that it lacks are left out.
unsigned dtf_order_places(const dtf_axis_order *order, unsigned axes);

// With one axis moved to a place, or added there.
dtf_axis_order dtf_order_moved(const dtf_axis_order *order, int axis, int place);

// For a tensor that has lost a set of axes, so that later ones have lower numbers.
dtf_axis_order dtf_order_without(const dtf_axis_order *order, unsigned axes);

// The term's own order, with the axes that it lacks.
dtf_axis_order dtf_term_full_order(const dtf_term *term);

// The value in another order, which may leave out only axes of size 1.
dtf_draft_value *dtf_term_in(dtf_draft *draft, const dtf_term *term, const dtf_axis_order *order);
dtf_draft_value *dtf_term_plain(dtf_draft *draft, const dtf_term *term);

// Axis i of the result is axis `sources[i]` of the term.
dtf_term dtf_term_transposed(const dtf_term *term, const int *sources);

// With axes of size 1 in front, as broadcasting sees it.
dtf_term dtf_term_raised(const dtf_term *term, int rank);

// The full order in which operands that broadcast to this rank need the least moving.
dtf_axis_order dtf_terms_order(const dtf_term *terms, int count, int rank);

// A value that broadcasts with those that are in this order.
dtf_draft_value *dtf_term_operand(dtf_draft *draft, const dtf_term *term, const dtf_axis_order *order);
