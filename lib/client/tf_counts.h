// How far a TensorFlow checkpoint had come: its global step, a Keras optimizer's iterations, and Adam's powers of beta.
#pragma once

#include "formats/tensorflow/roles.h"
#include "ops/optimizer.h"

// One of those, which is a scalar.
typedef struct {
    const char *key;
    dtf_dtype dtype; // float32, int32 or int64
    double value;
} dtf_tf_counter;

typedef DTF_VEC(dtf_tf_counter) dtf_tf_counters;

typedef struct {
    const char *keys[2]; // of the powers of beta1 and beta2
    double betas[2];     // of the job's rule that they fit best
} dtf_tf_powers;

typedef DTF_VEC(dtf_optimizer) dtf_adam_rules;

typedef struct {
    bool is_known; // whether anything tells `start`
    dtf_head_start start;

    dtf_tf_counters steps;         // that go up by one in a step
    DTF_VEC(dtf_tf_powers) powers; // none unless the job has such a rule
} dtf_tf_counts;

// `rules` are the job's. `counts` starts zeroed, and borrows from the bundle.
DTF_MUST_USE dtf_status dtf_tf_counts_read(const dtf_tf_bundle *bundle, const dtf_tf_entry_role *roles,
                                           const dtf_adam_rules *rules, dtf_tf_counts *counts);
void dtf_tf_counts_free(dtf_tf_counts *counts);

// Appends the counters as they are once `now` updates have been made in all.
void dtf_tf_counts_advance(const dtf_tf_counts *counts, const dtf_head_start *now, bool with_powers,
                           dtf_tf_counters *counters);
