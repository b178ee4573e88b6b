// Ops that make a value from nothing but attributes and shapes.
#pragma once

#include "ir/op.h"

typedef struct {
    json_t *value;
    dtf_dtype dtype;
    dtf_ints shape;

    dtf_spec spec;
    void *data;
    bool fills; // `data` is one element, which fills the shape
} dtf_const_params;

typedef struct {
    dtf_dtype dtype;
    dtf_ints shape;
    dtf_ints _names; // for each axis the number of its name, or 0
} dtf_placeholder_params;

// Writes one element of a literal. False if the dtype cannot hold it.
bool dtf_store_element(const json_t *value, dtf_dtype dtype, void *out);
