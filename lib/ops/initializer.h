// A variable's first values. Each element depends only on the key and its own index, so parts are filled apart.
#pragma once

#include "ir/tensor.h"

typedef enum {
    DTF_INIT_SCALAR,
    DTF_INIT_LIST,
    DTF_INIT_UNIFORM,
    DTF_INIT_NORMAL,
    DTF_INIT_TRUNCATED_NORMAL, // within two standard deviations
} dtf_initializer_kind;

typedef struct {
    dtf_initializer_kind kind;
    dtf_dtype dtype;
    json_t *value;         // SCALAR and LIST; borrowed. NULL for `offset` itself
    dtf_shape value_shape; // LIST: how the lists nest
    double offset, scale;  // min and max - min; or mean and standard deviation
} dtf_initializer;

// `init` is the attribute of that name, NULL for zeros, and must outlive the result. `whole` is the whole variable.
DTF_MUST_USE dtf_status dtf_initializer_parse(json_t *init, const dtf_spec *whole, dtf_initializer *out);

// Writes `count` elements of the whole variable, from `first_element` on, to the start of `host`. Thread-safe.
void dtf_initializer_fill(const dtf_initializer *initializer, uint64_t key, int64_t first_element, int64_t count,
                          void *host);
