// The table of op cases, which any back end can run.
//
// A case's values are compared with a plain reference in double, and its gradients with finite differences of that
// reference. It runs with a known and an unknown batch, on one thread and on three, in place and not, aligned and not.
// NaN fails it, unless the case spells that NaN out.
#pragma once

#include "device/backend.h"
#include "support/op_array.h"

enum { OP_CASE_ARRAYS = 8, OP_CASE_STEP = 7 };

// Outputs come zeroed, with their inferred specs. Under DTF_OP_MUTATES a reference changes its inputs as the kernel
// does, and under DTF_OP_SHRINKS it lowers its outputs' first dimensions. The step is OP_CASE_STEP.
typedef struct {
    const char *op;
    const void *params;
    int input_count, output_count;
    op_array *inputs, *outputs;
} op_reference_call;

// Arrays are written as op_array_parse reads them. A table ends with a case that has no op.
typedef struct {
    const char *op;
    const char *attrs;                  // JSON with ' for ", or NULL
    const char *inputs[OP_CASE_ARRAYS]; // named "x0", "x1"...

    // One of these three says what must come out.
    void (*reference)(const op_reference_call *call);
    const char *outputs[OP_CASE_ARRAYS];
    const char *error; // part of its message, from building or from running

    // In place of finite differences: each input's gradient when the outputs' are all 1. NULL skips that input.
    const char *gradients[OP_CASE_ARRAYS];

    unsigned constant_inputs; // bit i: input i is float32, but its gradient is not asked for
    unsigned unused_outputs;  // bit i: no gradient arrives at output i
    bool check_hidden;        // the hidden outputs are compared too
    double tolerance; // of an error, over 1 + the right value's size; 1e-5 if 0, and ten times that for gradients
} op_case;

// Every table, then NULL.
extern const op_case *const op_case_tables[];

// An error says which case failed, under which conditions, and at which element.
DTF_MUST_USE dtf_status op_case_check(const dtf_backend *backend, const op_case *test);
