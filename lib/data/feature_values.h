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
    bool plain;    // the coder has `plain_integers`, and the features are not raw bytes
} dtf_feature_sink;

// Adds all its values, which may be none. To a carried column it adds just one, or a null.
DTF_MUST_USE dtf_status dtf_feature_add(const dtf_feature_sink *to, const dtf_feature *feature);

// The same for a feature that is one number which stays as it is, as most are in a click log. False, with nothing
// added, for any other.
static inline bool dtf_feature_add_plain(const dtf_feature_sink *to, const dtf_feature *feature) {
    const dtf_coder *coder = to->coder;
    if (!to->plain || feature->is_sequence)
        return false;
    dtf_wire values;
    dtf_list_kind kind = dtf_feature_short_list(feature->bytes, &values);
    if (kind == DTF_FLOAT_LIST && coder->stored == DTF_NUMBER_F32 && dtf_wire_length(values) == sizeof(float)) {
        memcpy(dtf_coded_extend(to->out, sizeof(float)), values.at, sizeof(float));
        return true;
    }
    uint64_t bits;
    if (kind != DTF_INT64_LIST || !dtf_wire_varint(&values, &bits) || values.at < values.end ||
        (int64_t)bits < coder->min || (int64_t)bits > coder->max)
        return false;
    dtf_coder_put(coder, (int64_t)bits, dtf_coded_extend(to->out, coder->size));
    return true;
}

DTF_MUST_USE dtf_status dtf_feature_add_missing(const dtf_feature_sink *to, int64_t count);

DTF_MUST_USE DTF_NEVER_NULL dtf_status dtf_not_an_example(void);
