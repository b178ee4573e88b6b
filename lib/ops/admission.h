// How a key of a Table comes by its row.
#pragma once

#include "ops/initializer.h"

// Sightings travel as float32.
enum { DTF_HIGHEST_MIN_COUNT = 1 << 20 };

typedef struct {
    int64_t dim;
    int64_t min_count; // 0 where no key is admitted
    json_t *init;
    int64_t init_key;
    dtf_initializer initializer; // `init`, parsed
} dtf_admission;

// As dtf_initializer_parse, for one row.
DTF_MUST_USE dtf_status dtf_row_initializer_parse(json_t *init, int64_t dim, dtf_initializer *out);

// Row `key` of a Variable with the same name, seed and `init`, if one could have so many.
void dtf_initial_row(const dtf_admission *admission, int64_t key, float *row);

static inline bool dtf_counts_sightings(const dtf_admission *admission) {
    return admission->min_count > 1;
}
