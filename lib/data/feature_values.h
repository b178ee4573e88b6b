// From one feature of a TFRecord's example to a column's numbers. Internal to this module.
#pragma once

#include "data/coder.h"
#include "formats/example.h"

typedef struct {
    dtf_wire bytes;   // `at` is NULL if the record lacks it
    bool is_sequence; // they are steps, each a feature
} dtf_feature;

typedef struct {
    const dtf_coder *coder;
    dtf_coded *out;
    int64_t place; // of the feature, among the column's
    bool by_value; // a value's position is its own place in the example, and not its feature's
} dtf_feature_sink;

// Adds all its values, which may be none. To a carried column it adds just one, or a null.
DTF_MUST_USE dtf_status dtf_feature_add(const dtf_feature_sink *to, const dtf_feature *feature);

DTF_MUST_USE dtf_status dtf_feature_add_missing(const dtf_feature_sink *to, int64_t count);

DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_not_an_example(void);
