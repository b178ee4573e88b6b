// One object of `train.optimizer`: its rule, its slots and its learning rate. ops/apply.h has the ops that use it.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"

typedef enum { DTF_SGD, DTF_MOMENTUM, DTF_ADAGRAD, DTF_RMSPROP, DTF_ADAM, DTF_FTRL, DTF_ADAMW } dtf_optimizer_type;

// Indexed by type and ended by NULL.
extern const char *const dtf_optimizer_names[];

typedef enum {
    DTF_CONSTANT_RATE,
    DTF_EXPONENTIAL_RATE,
    DTF_PIECEWISE_RATE,
    DTF_COSINE_RATE,
    DTF_LINEAR_RATE,
} dtf_schedule_kind;

typedef struct {
    dtf_schedule_kind schedule;
    double initial, decay_rate, alpha, end;
    int64_t decay_steps; // 0 for the run's
    int64_t warmup_steps;
    bool staircase;
    json_t *boundaries, *values;
} dtf_schedule;

// Members are named as their keys, and those of another type are 0. JSON is borrowed from the rule.
typedef struct {
    dtf_optimizer_type type;
    json_t *variables;     // a glob, a list of globs, or NULL for all variables
    json_t *learning_rate; // as written
    dtf_schedule schedule; // and as parsed
    double l2, weight_decay;

    double momentum, initial_accumulator_value, decay, epsilon, beta1, beta2;
    double learning_rate_power, l1_regularization_strength, l2_regularization_strength;
    bool use_nesterov, centered, lazy, bias_correction;
} dtf_optimizer;

// `rule` must outlive the result.
DTF_MUST_USE dtf_status dtf_optimizer_parse(json_t *rule, dtf_optimizer *out);

// Whether `variables` takes in the variable of this name. A `*` also matches `/`.
bool dtf_optimizer_matches(const dtf_optimizer *optimizer, const char *variable);

enum { DTF_MAX_SLOTS = 3 };

// A float32 tensor of the variable's shape that the optimizer keeps.
typedef struct {
    const char *name;
    double initial;
} dtf_slot;

// Returns their number. Apply and ApplyRows take them in this order.
int dtf_optimizer_slots(const dtf_optimizer *optimizer, dtf_slot slots[DTF_MAX_SLOTS]);

static inline bool dtf_schedule_spans_the_run(const dtf_schedule *schedule) {
    return schedule->schedule != DTF_CONSTANT_RATE && schedule->schedule != DTF_PIECEWISE_RATE &&
           !schedule->decay_steps;
}

// The updates that TensorFlow had made before step 1.
typedef struct {
    int64_t global_step; // which a schedule goes on from
    int64_t adam_count;  // those that are in Adam's moments
} dtf_head_start;

// The run makes `run_updates` after `earlier_updates`, which were made on other data. The warm-up counts from there,
// and so does a schedule that spans the run.
double dtf_learning_rate(const dtf_optimizer *optimizer, int64_t updates_done, int64_t earlier_updates,
                         int64_t run_updates);

// The same, after updates that none of those numbers includes. A schedule that spans the run knows nothing of them.
double dtf_learning_rate_after(const dtf_head_start *head_start, const dtf_optimizer *optimizer, int64_t updates_done,
                               int64_t earlier_updates, int64_t run_updates);
