// Variable, and the ops that write to one: Assign, AssignAdd and ApplyIncrement.
#pragma once

#include "ops/initializer.h"

typedef struct {
    dtf_spec spec;
    json_t *init; // NULL for zeros
    bool trainable;
    int64_t partitions;
    const char *container; // NULL if not given

    dtf_ints shape;              // as written; read `spec`
    dtf_initializer initializer; // `init`, parsed
} dtf_variable_params;
