// Variable, and the ops with which a graph writes to one: Assign and AssignAdd.
#pragma once

#include "ops/initializer.h"

typedef struct {
    dtf_spec spec;
    json_t *init; // NULL for zeros
    bool trainable;
    bool dense_updates; // rows that a step has not looked up get the update of a gradient of zeros
    int64_t partitions;
    const char *container; // NULL if not given

    dtf_ints shape;              // as written; read `spec`
    dtf_initializer initializer; // `init`, parsed
} dtf_variable_params;
