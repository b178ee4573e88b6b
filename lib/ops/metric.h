// AUC. Its hidden output is int64 [2, thresholds]: how many negatives, then positives, scored in each bin of [0, 1].
#pragma once

#include <stdint.h>

// Rounding may take a probability this far outside [0, 1].
#define DTF_AUC_SLACK 1e-5f

typedef struct {
    int64_t thresholds;
} dtf_auc_params;

// From that output's `count` elements, by trapezoids. NaN unless both classes occur.
double dtf_auc_from_counts(const int64_t *counts, int64_t count);
