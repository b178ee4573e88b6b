// Runs a graph's nodes one by one on any back end, under the conditions that the executor may give a kernel.
#pragma once

#include "device/backend.h"
#include "ir/builder.h"
#include "ops/ops.h"

typedef enum { OP_APART, OP_OVER_FIRST_INPUT, OP_OVER_LAST_INPUT } op_placement;

typedef struct {
    const dtf_backend *backend;
    dtf_team team;
    op_placement placement; // of output 0, among the inputs that the op lets it overwrite
    bool misaligned;        // tensors start one element into their memory
    int64_t step;
} op_conditions;

// The outputs of each node, in host memory that this owns. Empty when zeroed.
typedef struct {
    DTF_VEC(struct op_result {
        dtf_output output;
        dtf_tensor tensor;
    }) results;
} op_values;

// A node that must be given its value. Any of its dimensions may be unknown.
dtf_output op_build_input(dtf_builder *builder, const char *name, const dtf_spec *spec);

// Takes over the tensor's memory.
void op_values_put(op_values *values, dtf_output output, dtf_tensor tensor);

// NULL if it has none.
const dtf_tensor *op_values_get(const op_values *values, dtf_output output);

void op_values_free(op_values *values);

// Computes each node that has no value yet. Kernels run twice, the second time with the state of the first, and must
// leave their inputs alone; what an op with DTF_OP_MUTATES does to its inputs is kept. An op with DTF_OP_HOST runs on
// the CPU.
DTF_MUST_USE dtf_status op_evaluate(const dtf_graph *graph, const op_conditions *conditions, op_values *values);
