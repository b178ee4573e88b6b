// Cases that take a GPU's kernels through many blocks and each of their paths. The CPU's kernels say what is right.
#pragma once

#include "support/op_eval.h"

enum { BIG_CASE_ARRAYS = 8 };

// Attributes and arrays are written as in op_case.h.
typedef struct {
    const char *op, *attrs;
    const char *inputs[BIG_CASE_ARRAYS];
    int repeated, copies; // the last `repeated` inputs come `copies` more times, with new random values
    bool distinct_ids;    // the int64 input is replaced by distinct rows of input 0
    bool fails;           // with the CPU's very message
    double tolerance;     // over 1 + the right value's size; at 0 the bits must be the CPU's, NaN's apart
} big_case;

// Ends with a case that has no op.
extern const big_case big_cases[];

// Runs the case under each of the conditions. Their results must be near the CPU's, and have the same bits as one
// another. `prepare`, if given, is called before each.
DTF_MUST_USE dtf_status big_case_check(const big_case *test, const op_conditions *conditions, int count,
                                       void (*prepare)(int index));
