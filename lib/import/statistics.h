// Batch normalization that a model file computes from the batch's moments, with assignments for the moving statistics.
#pragma once

#include "import/format.h"

typedef struct {
    dtf_output y, mean, unbiased_variance;
} dtf_batch_normalized;

// Over all axes but the last, by the batch's own statistics.
dtf_batch_normalized dtf_build_batch_normalized(dtf_builder *builder, dtf_output x, dtf_output scale, dtf_output offset,
                                                double epsilon);

// Finds such normalizations, however they are spelt, before the graph is tidied. Where one of `known` keeps moving
// averages of its moments, it takes those outside training, and in training too if they are frozen. In training it
// becomes a BatchNorm where that is exact. Replaces the values, and those of the updates.
DTF_MUST_USE dtf_status dtf_follow_statistics(dtf_knowledge *knowledge, const dtf_updates *known, dtf_outputs *values,
                                              dtf_updates *updates);
