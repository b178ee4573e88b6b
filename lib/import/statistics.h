// Batch normalization that a model file computes from the batch's moments, with assignments for the moving statistics.
#pragma once

#include "import/known.h"

typedef struct {
    dtf_output y, mean, unbiased_variance;
} dtf_batch_normalized;

// Over all axes but the last, by the batch's own statistics.
dtf_batch_normalized dtf_build_batch_normalized(dtf_builder *builder, dtf_output x, dtf_output scale, dtf_output offset,
                                                double epsilon);
