// An attribute that follows the shapes of a node's last inputs, of which no data is read. In JSON it is one of
//
//     NUMBER    ["size", INPUT, AXIS]    ["floor", A]    ["float32", A]    [OPERATOR, A, B]
//
// where INPUT counts among all the node's inputs, and an OPERATOR is + * / min max < or ==. It is computed in double.
#pragma once

#include "base/memory.h"
#include "ir/tensor.h"

typedef enum {
    DTF_SIZE_NUMBER,
    DTF_SIZE_AXIS,
    DTF_SIZE_FLOOR,
    DTF_SIZE_FLOAT32,
    DTF_SIZE_SUM, // those from here on have two operands
    DTF_SIZE_PRODUCT,
    DTF_SIZE_RATIO,
    DTF_SIZE_MIN,
    DTF_SIZE_MAX,
    DTF_SIZE_LESS,
    DTF_SIZE_EQUAL,
} dtf_size_operator;

// Indexed by operator, and ended by NULL.
extern const char *const dtf_size_operator_names[];

enum { DTF_MOST_SIZE_INPUTS = 16, DTF_DEEPEST_SIZE = 48 };

typedef struct dtf_size_expression {
    dtf_size_operator kind;
    double number;
    int input, axis;
    const struct dtf_size_expression *a, *b;
} dtf_size_expression;

DTF_MUST_USE dtf_status dtf_size_expression_parse(const json_t *json, dtf_arena *arena,
                                                  const dtf_size_expression **expression);

// What an operator gives for numbers. One with a single operand ignores b.
double dtf_size_operate(dtf_size_operator kind, double a, double b);

// As a dimension, which is a symbol if one that it reads is (ir/dim.h). Refuses an input or axis that is not there, and
// a number that is no size.
DTF_MUST_USE dtf_status dtf_size_expression_infer(const dtf_size_expression *expression, const dtf_spec *inputs,
                                                  int input_count, int64_t *dim);

// Only the first of those refusals.
DTF_MUST_USE dtf_status dtf_size_expression_check(const dtf_size_expression *expression, const dtf_spec *inputs,
                                                  int input_count);

// For a kernel, whose inputs have passed inference.
double dtf_size_expression_value(const dtf_size_expression *expression, const dtf_tensor *inputs);

typedef struct {
    double number;
    int64_t symbol; // 0 if it is the number
} dtf_size_estimate;

// For an expression that has passed the check. It need not be a size.
dtf_size_estimate dtf_size_expression_estimate(const dtf_size_expression *expression, const dtf_spec *inputs);

bool dtf_size_expression_reads(const dtf_size_expression *expression, int input, int axis);
