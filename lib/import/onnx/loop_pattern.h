// Tells whether a Loop's body computes a given expression, whatever its names and the order of its nodes.
//
//     Op(x, y)   Op[keepdims=0](x)   a node, whose other attributes have their defaults; "axes" counts as a last input
//     Loop(...){x, y}                an output of an inner loop, by its inputs and its body's outputs
//     @2   @@2                       an input of the body, or of an inner loop's
//     3   _                          a constant of one element; an input that is left out
//     a to z                         a value that is the same in every turn, and wherever the letter stands
//
// An Identity is passed over, and so is an If on a constant. Cast stands for CastLike too. A loop's carried values
// may come in any order, so a pattern has the wanted one change places with the first.
#pragma once

#include "import/onnx/node.h"

typedef struct {
    dtf_output of['z' + 1]; // by letter
} dtf_onnx_captures;

// The pattern is of the body's outputs, as "{x, y}". `result` is the wanted one among the Loop's.
bool dtf_onnx_body_matches(dtf_onnx_node *loop, const Onnx__GraphProto *body, int result, const char *pattern,
                           dtf_onnx_captures *captures);
