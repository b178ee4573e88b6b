// The small tensors of a graph that follow from constants and shapes alone. A model file computes its shapes, axes and
// conditions as tensors, and this is how its reader learns them. Each element is a size (ops/size.h); a bool is 0 or 1.
#pragma once

#include "ops/size.h"

enum {
    DTF_MOST_KNOWN = 512,                      // elements of a tensor
    DTF_MOST_KNOWN_BYTES = 1000 * 1000 * 1000, // for all of them
};

typedef const dtf_size *const *dtf_elements;

typedef struct {
    dtf_builder *builder;
    DTF_VEC(struct dtf_known_node) nodes; // by id
    double bytes;
    bool exhausted;
} dtf_knowledge;

void dtf_knowledge_free(dtf_knowledge *self);

// NULL unless all are known.
dtf_elements dtf_known(dtf_knowledge *self, dtf_output value);

// Whether it is known even if the run gives its variables other values than the file's.
bool dtf_is_fixed(dtf_knowledge *self, dtf_output value);

// Of a fixed tensor with one element.
bool dtf_fixed_number(dtf_knowledge *self, dtf_output value, double *number);

// The values of a small variable that is not trained, before any node reads it.
void dtf_know_variable(dtf_knowledge *self, const dtf_node *variable, const void *elements);

// A Const. The elements are in row-major order.
dtf_output dtf_build_constant(dtf_builder *builder, const dtf_spec *spec, const void *elements);

// The same for sizes, which may be symbols.
dtf_output dtf_build_from_sizes(dtf_builder *builder, const dtf_spec *spec, dtf_elements elements);
