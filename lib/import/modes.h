// Values that differ between training and inference, as all that follows from the op Training does.
#pragma once

#include "import/known.h"

enum { DTF_INFERENCE, DTF_TRAINING, DTF_MODES };

// Whether a tensor of one element is a known number in that mode.
bool dtf_number_in_mode(dtf_knowledge *knowledge, dtf_output value, int mode, double *number);

// The one or the other. A routine runs only its own (ops/branches.h).
dtf_output dtf_build_by_mode(dtf_builder *builder, dtf_output inference, dtf_output training);

// What a value is in training, seen through identities and choices of that kind.
dtf_output dtf_seen_in_training(dtf_output value);
