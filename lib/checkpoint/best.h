// Which of a run's evaluations has been the best so far, and how long ago. It goes with checkpoints and live variables.
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/status.h"

typedef struct {
    // What is compared.
    const char *metric; // NULL in a run without eval.best
    bool maximizes;
    const char *data; // a fingerprint of the evaluation's examples

    int64_t step; // -1 until there is a best
    double value;
    int64_t judged_step; // of the last evaluation that has counted, or -1
    int64_t misses;      // evaluations since the best
} dtf_best;

// Forgets all evaluations.
void dtf_best_reset(dtf_best *best);

// A tie is no improvement, and nor is a value that is not finite.
bool dtf_best_is_beaten_by(const dtf_best *best, double value);

void dtf_best_judge(dtf_best *best, int64_t step, double value);

// Whether they are about the same metric and goal. `other` may have no metric.
bool dtf_best_has_same_aim(const dtf_best *best, const dtf_best *other);

// NULL if it has no metric.
json_t *dtf_best_to_json(const dtf_best *best);

// It borrows from the JSON.
DTF_MUST_USE dtf_status dtf_best_from_json(json_t *json, dtf_best *best);
